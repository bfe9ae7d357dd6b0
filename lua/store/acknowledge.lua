#!lua flags=allow-oom
-- Writes something, for WAIT to wait for. WAIT covers only its own connection's last write, and an
-- answer such as a replayed claim writes nothing, yet rests on a write that another connection made.
--
-- KEYS[1]  a scratch key
return redis.call("SET", KEYS[1], "", "PX", 1000)
