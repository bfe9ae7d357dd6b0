mod agreement;
mod templates;
