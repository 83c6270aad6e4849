//! A JSON Schema as a plain list of alternatives, without references or combinators.

use serde_json::Value;

const TYPES: [&str; 7] = [
    "null", "boolean", "integer", "number", "string", "array", "object",
];

/// Keywords that accept and refuse nothing.
const ANNOTATIONS: &[&str] = &[
    "$comment",
    "$defs",
    "$id",
    "$schema",
    "components",
    "default",
    "definitions",
    "deprecated",
    "description",
    "examples",
    "format",
    "title",
];

/// The values of one type that meet all the keywords, or just one of them.
#[derive(Clone)]
pub struct Shape<'a> {
    pub kind: &'a str,
    pub only: Option<&'a Value>,
    pub keywords: Vec<(&'a str, &'a Value)>,
}

/// The alternatives of `schema`, whose references point into `document`.
pub fn shapes<'a>(document: &'a Value, schema: &'a Value) -> Vec<Shape<'a>> {
    if schema == false {
        return Vec::new();
    }
    let inner = |schema| shapes(document, schema);
    let mut all = anything();
    for (keyword, value) in schema.as_object().into_iter().flatten() {
        let items = || {
            let list = value.as_array().map(Vec::as_slice);
            list.unwrap_or(std::slice::from_ref(value)).iter()
        };
        let allowed = match keyword.as_str() {
            keyword if ANNOTATIONS.contains(&keyword) => continue,
            "$ref" => {
                let pointer = value.as_str().and_then(|text| text.strip_prefix('#'));
                let target = pointer.and_then(|pointer| document.pointer(pointer));
                inner(target.unwrap_or_else(|| panic!("{value} leads nowhere")))
            }
            "type" => items().flat_map(Value::as_str).map(Shape::of).collect(),
            "const" => vec![Shape::just(value)],
            "enum" => items().map(Shape::just).collect(),
            "anyOf" | "oneOf" => items().flat_map(inner).collect(),
            "allOf" => items().map(inner).fold(anything(), both),
            keyword => {
                let limited = all.iter_mut().filter(|shape| shape.is_judged_by(keyword));
                limited.for_each(|shape| shape.keywords.push((keyword, value)));
                continue;
            }
        };
        all = both(all, allowed);
    }
    all
}

fn anything<'a>() -> Vec<Shape<'a>> {
    // Numbers include the integers.
    let types = TYPES.into_iter().filter(|kind| *kind != "integer");
    types.map(Shape::of).collect()
}

fn both<'a>(left: Vec<Shape<'a>>, right: Vec<Shape<'a>>) -> Vec<Shape<'a>> {
    let common = |a: &Shape<'a>, b: &Shape<'a>| {
        let narrower = [(a, b), (b, a)].into_iter().find(|(a, b)| b.includes(a))?.0;
        Some(Shape {
            keywords: [&a.keywords[..], &b.keywords].concat(),
            ..*narrower
        })
    };
    let pairs = left.iter().flat_map(|a| right.iter().map(move |b| (a, b)));
    pairs.filter_map(|(a, b)| common(a, b)).collect()
}

impl<'a> Shape<'a> {
    fn of(kind: &'a str) -> Self {
        assert!(TYPES.contains(&kind), "{kind} is no type");
        Self {
            kind,
            only: None,
            keywords: Vec::new(),
        }
    }

    fn just(value: &'a Value) -> Self {
        let kind = match value {
            Value::Null => "null",
            Value::Bool(_) => "boolean",
            Value::Number(number) if number.is_f64() => "number",
            Value::Number(_) => "integer",
            Value::String(_) => "string",
            Value::Array(_) => "array",
            Value::Object(_) => "object",
        };
        Self {
            only: Some(value),
            ..Self::of(kind)
        }
    }

    /// An unknown keyword is taken to judge every type.
    fn is_judged_by(&self, keyword: &str) -> bool {
        match keyword {
            "minimum" | "maximum" => ["integer", "number"].contains(&self.kind),
            "minLength" | "maxLength" | "pattern" => self.kind == "string",
            "items" | "minItems" | "maxItems" => self.kind == "array",
            "properties" | "patternProperties" | "additionalProperties" | "required" => {
                self.kind == "object"
            }
            _ => true,
        }
    }

    pub fn has_type_of(&self, other: &Self) -> bool {
        self.kind == other.kind || (self.kind, other.kind) == ("number", "integer")
    }

    /// Whether it has all of `other`'s values, keywords aside.
    pub fn includes(&self, other: &Self) -> bool {
        self.has_type_of(other) && (self.only.is_none() || self.only == other.only)
    }

    /// The values of a keyword. After an `allOf` there may be several.
    pub fn values(&self, keyword: &str) -> impl Iterator<Item = &'a Value> {
        let found = self.keywords.iter().filter(move |(k, _)| *k == keyword);
        found.map(|(_, value)| *value)
    }

    /// The entries of a keyword such as `properties`.
    pub fn entries(&self, keyword: &str) -> impl Iterator<Item = (&'a String, &'a Value)> {
        self.values(keyword).filter_map(Value::as_object).flatten()
    }

    pub fn required(&self) -> Vec<&'a str> {
        let names = self.values("required").filter_map(Value::as_array);
        names.flatten().filter_map(Value::as_str).collect()
    }
}
