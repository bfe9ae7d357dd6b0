//! The OpenAPI document, made from the same declarations as the routes.

use schemars::{JsonSchema, SchemaGenerator, generate::SchemaSettings};
use serde_json::{Map, Value, json};

use crate::{
    error::Problem,
    input::{Field, FieldDoc},
    model::{Id, Tenant},
    routes::ROUTES,
    service::Route,
};

pub fn document() -> Value {
    let settings = SchemaSettings::draft2020_12().for_serialize();
    let mut schemas = settings.with(|settings| settings.inline_subschemas = true).into_generator();
    let paths: Map<_, _> =
        ROUTES.iter().map(|route| (format!("/v1/{}", route.name), path(route, &mut schemas))).collect();
    let header = |name: &str, about: &str, schema: Value| json!({"name": name, "in": "header", "description": about, "schema": schema});
    json!({
        "openapi": "3.1.0",
        "info": {
            "title": "Weir",
            "version": env!("CARGO_PKG_VERSION"),
            "description": "A duplicate, a shed call and a missing entry are results, with status 200. \
                            Durations are in seconds. Clients must tolerate new reply fields and enum values.",
        },
        "security": [{"token": []}, {}],
        "paths": paths,
        "components": {
            "securitySchemes": {"token": {"type": "http", "scheme": "bearer"}},
            "parameters": {
                "tenant": header("Weir-Tenant", "By default the token's only tenant, else `default`.", Tenant::schema()),
                "idempotency": header("Idempotency-Key", "The default of `request_id`.", Id::schema()),
            },
            "schemas": {"Problem": Problem::json_schema(&mut schemas)},
        },
    })
}

fn path(route: &Route, schemas: &mut SchemaGenerator) -> Value {
    json!({"post": {
        "operationId": route.name.replace(['/', '-'], "_"),
        "tags": [route.name.split('/').next()],
        "summary": route.about,
        "description": format!("Needs the role `{}`.", route.role.as_str()),
        "parameters": [
            {"$ref": "#/components/parameters/tenant"},
            {"$ref": "#/components/parameters/idempotency"},
        ],
        "requestBody": {"content": {"application/json": {"schema": FieldDoc::object_schema(&(route.fields)())}}},
        "responses": {
            "200": {"description": "The result", "content": {"application/json": {"schema": (route.reply)(schemas)}}},
            "default": {
                "description": "A problem",
                "content": {"application/problem+json": {"schema": {"$ref": "#/components/schemas/Problem"}}},
            },
        },
    }})
}
