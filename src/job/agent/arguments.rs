//! An agent's options, as properties of a JSON Schema.

use std::borrow::Cow;

use schemars::{JsonSchema, Schema, SchemaGenerator, json_schema};
use serde_json::Map;

use super::capability::Capability;
use super::declaration::{Declaration, Shape};
use super::options::OPTIONS;

pub struct Arguments;

impl JsonSchema for Arguments {
    fn schema_name() -> Cow<'static, str> {
        "AgentOptions".into()
    }

    fn json_schema(generator: &mut SchemaGenerator) -> Schema {
        let property = |option: &Declaration| {
            let mut schema = match option.shape {
                Shape::Switch => json_schema!({"type": "boolean"}),
                Shape::Text(_) | Shape::Prose => json_schema!({"type": "string"}),
                Shape::List(_) => json_schema!({"type": "array", "items": {"type": "string"}}),
                Shape::Count => json_schema!({"type": "integer"}),
                Shape::Number(_) => json_schema!({"type": "number"}),
                Shape::Capability => Capability::json_schema(generator),
                Shape::Json => json_schema!({"type": "object"}),
            };
            schema.insert("description".into(), option.help.trim().into());
            (option.key.to_owned(), schema.to_value())
        };
        json_schema!({"type": "object", "properties": OPTIONS.iter().map(property).collect::<Map<_, _>>()})
    }
}
