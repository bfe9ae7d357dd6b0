#!lua flags=allow-oom
-- As `contents.lua`, and moves back the times that it finds in the future, in the step that finds them.
return require("doctor.lib.contents")(true)
