//! Comparing two OpenAPI files.

use serde_json::Value;

use super::schema::{Comparison, Direction};

pub fn in_openapi(old: &Value, new: &Value) -> Vec<String> {
    let mut files = Files {
        old,
        new,
        losses: Vec::new(),
    };
    for (at, old, new) in files.kept("", &old["paths"], &new["paths"]) {
        for (at, old, new) in files.kept(&at, old, new) {
            files.operation(&at, old, new);
        }
    }
    files.losses
}

struct Files<'a> {
    old: &'a Value,
    new: &'a Value,
    losses: Vec<String>,
}

impl<'a> Files<'a> {
    fn check(&mut self, holds: bool, at: &str, fault: &str) {
        if !holds {
            self.losses.push(format!("{at}: {fault}"));
        }
    }

    /// The entries that both objects have. Those that only the old one has are losses.
    fn kept(
        &mut self,
        at: &str,
        old: &'a Value,
        new: &'a Value,
    ) -> Vec<(String, &'a Value, &'a Value)> {
        let mut kept = Vec::new();
        for (name, old) in old.as_object().into_iter().flatten() {
            let at = format!("{at} {name}").trim().to_owned();
            self.check(new.get(name).is_some(), &at, "is gone");
            kept.extend(new.get(name).map(|new| (at, old, new)));
        }
        kept
    }

    fn operation(&mut self, at: &str, old: &'a Value, new: &'a Value) {
        // Generated clients name their methods after it.
        let same_name = old["operationId"] == new["operationId"];
        self.check(same_name, at, "has another operationId");
        let ways_in = |file: &'a Value, operation: &'a Value| {
            items(operation.get("security").unwrap_or(&file["security"]))
        };
        let (before, now) = (ways_in(self.old, old), ways_in(self.new, new));
        let still_in = !before.is_empty() && before.iter().all(|way| now.contains(way));
        self.check(now.is_empty() || still_in, at, "needs other credentials");

        self.parameters(at, items(&old["parameters"]), items(&new["parameters"]));
        let body = format!("{at} body");
        self.still_optional(&body, &old["requestBody"], &new["requestBody"]);
        self.content(
            &body,
            &old["requestBody"],
            &new["requestBody"],
            Direction::Input,
        );
        for (at, old, new) in self.kept(at, &old["responses"], &new["responses"]) {
            self.content(&at, old, new, Direction::Output);
        }
    }

    fn parameters(&mut self, at: &str, old: &'a [Value], new: &'a [Value]) {
        let place = |parameter: &Value| format!("{at} {}", parameter["name"]).replace('"', "");
        let twin = |among: &'a [Value], of: &Value| {
            let is_same = |other: &&Value| other["name"] == of["name"] && other["in"] == of["in"];
            among.iter().find(is_same)
        };
        for before in old {
            match twin(new, before) {
                Some(now) => self.schema(&place(before), before, now, Direction::Input),
                None => self.check(false, &place(before), "is gone"),
            }
        }
        for now in new {
            self.still_optional(&place(now), twin(old, now).unwrap_or(&Value::Null), now);
        }
    }

    fn still_optional(&mut self, at: &str, old: &Value, new: &Value) {
        let holds = old["required"] == true || new["required"] != true;
        self.check(holds, at, "is now required");
    }

    fn content(&mut self, at: &str, old: &'a Value, new: &'a Value, direction: Direction) {
        for (at, old, new) in self.kept(at, &old["content"], &new["content"]) {
            self.schema(&at, old, new, direction);
        }
    }

    fn schema(&mut self, at: &str, old: &'a Value, new: &'a Value, direction: Direction) {
        let [old, new] = [old, new].map(|of| of.get("schema").unwrap_or(&Value::Bool(true)));
        let mut comparison = Comparison::new(self.old, self.new, direction);
        let losses = comparison.schemas(&format!("{at} #"), old, new);
        self.losses.extend(losses);
    }
}

fn items(list: &Value) -> &[Value] {
    list.as_array().map_or(&[], Vec::as_slice)
}
