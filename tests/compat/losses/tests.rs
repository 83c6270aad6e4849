//! The comparisons catch removals and narrowings, and pass additions and rewordings.

use serde_json::{Value, json};

use super::Direction::{Input, Output};
use super::{in_openapi, in_schema, in_value};

/// A copy with the value at `pointer` set, or with null removed.
fn edited(document: &Value, pointer: &str, value: Value) -> Value {
    let mut copy = document.clone();
    let (parent, name) = pointer.rsplit_once('/').unwrap();
    let parent = copy.pointer_mut(parent).and_then(Value::as_object_mut);
    match value {
        Value::Null => drop(parent.expect(pointer).remove(name).expect(pointer)),
        value => drop(parent.expect(pointer).insert(name.to_owned(), value)),
    }
    copy
}

fn schema() -> Value {
    json!({
        "type": "object",
        "required": ["name"],
        "properties": {
            "name": {"type": "string", "maxLength": 10, "description": "A name"},
            "size": {"type": ["integer", "string"], "minimum": 1},
            "modes": {"type": "array", "items": {"$ref": "#/definitions/Mode"}},
            "parent": {"anyOf": [{"allOf": [{"$ref": "#"}]}, {"type": "null"}]},
        },
        "definitions": {"Mode": {"type": "string", "enum": ["fork", "copy"]}},
    })
}

#[test]
fn a_value_may_gain_fields_and_nothing_else() {
    let old = json!({"a": [{"b": 1, "c": null}]});
    for (new, expected) in [
        (json!({"a": [{"b": 1, "c": null, "d": 2}], "e": 3}), ""),
        (json!({"a": [{"b": 1}]}), "/a/0/c: is gone"),
        (
            json!({"a": [{"b": 2, "c": null}]}),
            "/a/0/b: was 1, and is 2",
        ),
        (json!({"a": []}), r#"/a: was [{"b":1,"c":null}], and is []"#),
    ] {
        assert_eq!(in_value(&old, &new).join("\n"), expected);
    }
}

#[test]
fn a_schema_that_is_reworded_or_gains_has_lost_nothing() {
    let new = json!({
        "$ref": "#/$defs/Thing",
        "$defs": {
            "Thing": {"allOf": [
                {"type": "object", "required": ["name"], "properties": {"added": {"type": "boolean"}}},
                {"properties": {
                    "name": {"type": "string", "maxLength": 20, "description": "Reworded"},
                    "size": {"anyOf": [{"type": "string"}, {"type": "integer"}]},
                    "modes": {"type": "array", "items": {"oneOf": [{"const": "copy"}, {"enum": ["link", "fork"]}]}},
                    "parent": {"oneOf": [{"type": "null"}, {"$ref": "#/$defs/Thing"}]},
                }},
            ]},
        },
    });
    for direction in [Input, Output] {
        assert_eq!(in_schema(&schema(), &new, direction), [""; 0]);
    }
}

#[test]
fn a_removal_or_a_narrowing_in_a_schema_is_caught() {
    let gone = Value::Null;
    #[rustfmt::skip]
    let cases = [
        (Input, "/properties/size", gone.clone(), "/size: is gone"),
        (Output, "/properties/size", gone.clone(), "/size: is gone"),
        (Input, "/definitions/Mode/enum", json!(["fork"]), r#"/modes/*: the value "copy" is gone"#),
        (Output, "/definitions/Mode/enum", json!(["fork"]), r#"/modes/*: the value "copy" is gone"#),
        (Input, "/properties/size/type", json!("integer"), "/size: the type string is gone"),
        (Input, "/properties/name/enum", json!(["one"]), "/name: the type string is gone"),
        (Input, "/properties/size/minimum", json!(2), "/size: is narrowed by minimum 2"),
        (Input, "/properties/size/maximum", json!(9), "/size: is narrowed by maximum 9"),
        (Input, "/properties/name/maxLength", json!(5), "/name: is narrowed by maxLength 5"),
        (Input, "/properties/name/pattern", json!("^a"), r#"/name: is narrowed by pattern "^a""#),
        (Input, "/properties/modes/uniqueItems", json!(true), "/modes: is narrowed by uniqueItems true"),
        (Input, "/required", json!(["name", "size"]), "/size: is now required"),
        (Input, "/additionalProperties", json!(false), "/*: the type string is gone"),
        (Output, "/required", gone, "/name: may now be missing"),
        (Output, "/properties/name/type", json!(["string", "null"]), "/name: may now be null"),
    ];
    for (direction, pointer, value, expected) in cases {
        let losses = in_schema(&schema(), &edited(&schema(), pointer, value), direction);
        let is_caught = losses.iter().any(|loss| loss == expected);
        assert!(is_caught, "{expected}: {losses:?}");
    }
}

#[test]
fn a_removal_or_a_narrowing_in_an_api_is_caught() {
    let content = json!({"application/json": {"schema": {"$ref": "#/components/schemas/Run"}}});
    let limit = |most: u8| json!({"name": "limit", "in": "query", "schema": {"maximum": most}});
    let old = json!({
        "security": [{"token": []}],
        "paths": {"runs": {
            "get": {"security": [], "parameters": [limit(9)], "responses": {"200": {"content": content}}},
            "post": {"operationId": "create", "requestBody": {"content": content}},
        }},
        "components": {"schemas": {"Run": {"type": "object", "properties": {"id": {}}}}},
    });
    let (gone, needed) = (
        Value::Null,
        json!({"name": "key", "in": "query", "required": true}),
    );
    #[rustfmt::skip]
    let cases = [
        ("/paths/other", json!({"get": {}}), ""),
        ("/paths/runs/get/responses/404", json!({}), ""),
        ("/paths/runs/get/parameters", json!([{"name": "after", "in": "query"}, limit(10)]), ""),
        ("/paths/runs", gone.clone(), "runs: is gone"),
        ("/paths/runs/post", gone.clone(), "runs post: is gone"),
        ("/paths/runs/post/operationId", json!("make"), "runs post: has another operationId"),
        ("/paths/runs/get/security", gone.clone(), "runs get: needs other credentials"),
        ("/paths/runs/get/responses/200", gone.clone(), "runs get 200: is gone"),
        ("/paths/runs/get/responses/200/content", gone.clone(), "runs get 200 application/json: is gone"),
        ("/paths/runs/get/parameters", gone.clone(), "runs get limit: is gone"),
        ("/paths/runs/get/parameters", json!([limit(5)]), "runs get limit #: is narrowed by maximum 5"),
        ("/paths/runs/get/parameters", json!([limit(9), needed]), "runs get key: is now required"),
        ("/paths/runs/post/requestBody/required", json!(true), "runs post body: is now required"),
        ("/components/schemas/Run/required", json!(["id"]), "runs post body application/json #/id: is now required"),
        ("/components/schemas/Run/properties/id", gone,
         "runs get 200 application/json #/id: is gone\nruns post body application/json #/id: is gone"),
    ];
    for (pointer, value, expected) in cases {
        let losses = in_openapi(&old, &edited(&old, pointer, value));
        assert_eq!(losses.join("\n"), expected, "{pointer}");
    }
}
