//! The options that a model is told of, as properties of a JSON Schema.

use std::borrow::Cow;

use schemars::{JsonSchema, Schema, SchemaGenerator, json_schema};
use serde_json::Map;

use super::capability::Capability;
use super::declaration::{Declaration, Shape};
use super::options::OPTIONS;

/// For a task of a batch there are fewer, and their descriptions are not repeated.
pub struct Advertised<const IN_BATCH: bool>;

impl<const IN_BATCH: bool> JsonSchema for Advertised<IN_BATCH> {
    fn schema_name() -> Cow<'static, str> {
        format!("Advertised{IN_BATCH}").into()
    }

    fn json_schema(generator: &mut SchemaGenerator) -> Schema {
        let property = |option: &Declaration| {
            let description =
                option.advertised.filter(|_| !IN_BATCH || option.is_advertised_in_batch)?;
            let mut schema = match option.shape {
                Shape::Switch => json_schema!({"type": "boolean"}),
                Shape::Text(_) | Shape::Prose => json_schema!({"type": "string"}),
                Shape::List(_) => json_schema!({"type": "array", "items": {"type": "string"}}),
                Shape::Count => json_schema!({"type": "integer"}),
                Shape::Number(_) => json_schema!({"type": "number"}),
                Shape::Capability => Capability::json_schema(generator),
                Shape::Json => json_schema!({"type": "object"}),
            };
            if !IN_BATCH && !description.is_empty() {
                schema.insert("description".into(), description.into());
            }
            Some((option.key.to_owned(), schema.to_value()))
        };
        let properties: Map<_, _> = OPTIONS.iter().filter_map(property).collect();
        json_schema!({"type": "object", "properties": properties})
    }
}
