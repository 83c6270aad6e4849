//! A route with its description, and the OpenAPI 3.1 file that the descriptions make.

use std::collections::BTreeMap;
use std::sync::Arc;

use axum::handler::Handler;
use axum::routing::{self, MethodRouter};
use schemars::generate::SchemaSettings;
use schemars::{JsonSchema, Schema, SchemaGenerator};
use serde_json::{Value, json};

use super::error::{ApiError, Code};
use super::service::Service;

type Describe = fn(&mut SchemaGenerator) -> Schema;

#[derive(Default)]
pub struct Route {
    method: &'static str,
    pub path: String,
    pub handler: MethodRouter<Arc<Service>>,
    name: &'static str,
    summary: &'static str,
    is_public: bool,
    /// Whether it needs the files of the attempt in its path.
    pub is_forwarded: bool,
    /// Its name and its meaning.
    header: Option<[&'static str; 2]>,
    query: Option<Describe>,
    /// A reference to its schema, and the schema itself.
    body: Option<[Describe; 2]>,
    answers: Vec<(u16, &'static str, Describe)>,
    streams: &'static [&'static str],
    refusals: Vec<Code>,
}

impl Route {
    pub fn get<T: 'static>(path: impl Into<String>, by: impl Handler<T, Arc<Service>>) -> Self {
        Self::new("get", path.into(), routing::get(by))
    }

    pub fn post<T: 'static>(path: impl Into<String>, by: impl Handler<T, Arc<Service>>) -> Self {
        Self::new("post", path.into(), routing::post(by))
    }

    fn new(method: &'static str, path: String, handler: MethodRouter<Arc<Service>>) -> Self {
        let mut refusals = vec![
            Code::MalformedRequest,
            Code::RequestTimeout,
            Code::HeadersTooLarge,
            Code::Internal,
            Code::Unavailable,
            Code::RateLimited,
        ];
        refusals.extend(path.contains('{').then_some(Code::NotFound));
        Self {
            method,
            path,
            handler,
            refusals,
            ..Self::default()
        }
    }

    pub fn named(mut self, name: &'static str, summary: &'static str) -> Self {
        (self.name, self.summary) = (name, summary);
        self
    }

    /// Its handler asks for no token.
    pub fn public(mut self) -> Self {
        self.is_public = true;
        self
    }

    pub fn forwarded(mut self) -> Self {
        self.is_forwarded = true;
        self.refuses(&[Code::NotOnThisHost])
    }

    pub fn header(mut self, name: &'static str, meaning: &'static str) -> Self {
        self.header = Some([name, meaning]);
        self
    }

    pub fn query<T: JsonSchema>(mut self) -> Self {
        self.query = Some(T::json_schema);
        self
    }

    pub fn body<T: JsonSchema>(mut self) -> Self {
        self.body = Some([SchemaGenerator::subschema_for::<T>, T::json_schema]);
        self.refuses(&[Code::BodyTooLarge, Code::InvalidRequest])
    }

    pub fn json<T: JsonSchema>(mut self, status: u16, meaning: &'static str) -> Self {
        let schema = SchemaGenerator::subschema_for::<T>;
        self.answers.push((status, meaning, schema));
        self
    }

    /// Answers 200 in one of these media types.
    pub fn stream(mut self, media: &'static [&'static str]) -> Self {
        self.streams = media;
        self
    }

    pub fn refuses(mut self, codes: &[Code]) -> Self {
        self.refusals.extend(codes);
        self
    }

    /// As OpenAPI writes it, which has no mark for a part that may hold slashes.
    fn template(&self) -> String {
        self.path.replace("{*", "{")
    }

    fn operation(&self, schemas: &mut SchemaGenerator) -> Value {
        let mut operation = json!({
            "operationId": self.name,
            "summary": self.summary,
            "parameters": self.parameters(schemas),
            "responses": self.responses(schemas),
        });
        if let Some([reference, whole]) = self.body {
            operation["requestBody"] = json!({
                "required": whole(schemas).get("required").is_some(),
                "content": {"application/json": {"schema": reference(schemas)}},
            });
        }
        if self.is_public {
            operation["security"] = json!([]);
        }
        operation
    }

    fn parameters(&self, schemas: &mut SchemaGenerator) -> Vec<Value> {
        let template = self.template();
        let parts = template.split('/');
        let names = parts.filter_map(|part| part.strip_prefix('{')?.strip_suffix('}'));
        let in_path = names.map(|name| {
            json!({"name": name, "in": "path", "required": true, "schema": {"type": "string"}})
        });
        let query = self.query.map(|describe| describe(schemas));
        let fields = query
            .iter()
            .filter_map(|q| q.get("properties")?.as_object());
        let in_query = fields.flatten().map(|(name, schema)| {
            json!({"name": name, "in": "query", "description": schema["description"], "schema": schema})
        });
        let in_head = self.header.map(|[name, meaning]| json!({"name": name, "in": "header", "description": meaning, "schema": {"type": "string"}}));
        in_path.chain(in_query).chain(in_head).collect()
    }

    fn responses(&self, schemas: &mut SchemaGenerator) -> BTreeMap<u16, Value> {
        let of_json = |meaning: &str, schema: Schema| json!({"description": meaning, "content": {"application/json": {"schema": schema}}});
        let mut responses = BTreeMap::new();
        for (status, meaning, describe) in &self.answers {
            responses.insert(*status, of_json(meaning, describe(schemas)));
        }
        if !self.streams.is_empty() {
            let content = Value::from_iter(self.streams.iter().map(|media| (*media, json!({}))));
            responses.insert(
                200,
                json!({"description": self.summary, "content": content}),
            );
        }
        let mut codes = BTreeMap::<u16, Vec<String>>::new();
        let unknown_caller = (!self.is_public).then_some(&Code::Unauthorized);
        for code in self.refusals.iter().chain(unknown_caller) {
            let of_status = codes.entry(code.status().as_u16()).or_default();
            of_status.push(json!(code).to_string());
        }
        for (status, names) in codes {
            let refusal = schemas.subschema_for::<ApiError>();
            responses.insert(status, of_json(&names.join(" or "), refusal));
        }
        responses
    }
}

pub fn document(routes: &[Route]) -> Value {
    let mut settings = SchemaSettings::draft2020_12();
    settings.definitions_path = "/components/schemas".into();
    let (mut schemas, mut paths) = (settings.into_generator(), json!({}));
    for route in routes {
        paths[route.template()][route.method] = route.operation(&mut schemas);
    }
    json!({
        "openapi": "3.1.0",
        "info": {
            "title": "ams",
            "description": env!("CARGO_PKG_DESCRIPTION"),
            "version": env!("CARGO_PKG_VERSION"),
        },
        "security": [{"token": []}],
        "paths": paths,
        "components": {
            "schemas": schemas.take_definitions(true),
            "securitySchemes": {"token": {"type": "http", "scheme": "bearer"}},
        },
    })
}
