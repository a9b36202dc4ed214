//! Validates Portico's kinds by their generated CRDs, as an API server does on creation.
//!
//! `kube-cel` evaluates the CEL rules. Each OpenAPI keyword is a [`Constraint`], so that a mistake gets its line.

use std::collections::BTreeMap;
use std::sync::{LazyLock, OnceLock};

use kube_cel::{CompiledSchema, Validator};
use regex::Regex;
use serde::{Deserialize, Deserializer};

use super::constraint::Constraint;
use super::node::{Node, Path, Value};
use super::{Flaw, strict};

static DEFINITIONS: LazyLock<Vec<Definition>> = LazyLock::new(|| {
    let mut definitions = Vec::new();
    for crd in portico_crds::definitions() {
        for version in crd.spec.versions {
            let source = serde_json::json!(version.schema.and_then(|schema| schema.open_api_v3_schema));
            let kind = crd.spec.names.kind.clone();
            definitions.push(Definition { kind, version: version.name, source, compiled: OnceLock::new() });
        }
    }
    definitions
});

static VALIDATOR: LazyLock<Validator> = LazyLock::new(Validator::new);

/// One version of one of Portico's CRDs.
pub(super) struct Definition {
    kind: String,
    version: String,
    source: serde_json::Value,
    /// Most inputs hold few of the kinds, so patterns and rules are compiled on first use.
    compiled: OnceLock<serde_json::Result<(Schema, CompiledSchema)>>,
}

impl Definition {
    pub fn find(group: &str, version: &str, kind: &str) -> Option<&'static Self> {
        if group != portico_crds::GROUP {
            return None;
        }
        DEFINITIONS.iter().find(|definition| definition.kind == kind && definition.version == version)
    }

    fn compiled(&self) -> &serde_json::Result<(Schema, CompiledSchema)> {
        self.compiled.get_or_init(|| Ok((Schema::deserialize(&self.source)?, kube_cel::compile_schema(&self.source))))
    }

    /// Checks the object's `spec`. An API server ignores the status of a new object.
    pub fn validate(&self, object: &Node) -> Vec<Flaw> {
        let (schema, rules) = match self.compiled() {
            Ok(compiled) => compiled,
            Err(cause) => return vec![Flaw::new(object.line, format!("the CRD cannot be read: {cause}"))],
        };
        let object = object.only(&["spec"]);
        let mut flaws = Vec::new();
        schema.walk(&object, Path::Root, &mut flaws);
        // The CEL rules count on the types and the required fields.
        if flaws.is_empty()
            && let Err(errors) = VALIDATOR.validate_compiled(rules, &object.to_json(), None)
        {
            for error in errors {
                let line = line_of(&error.field_path, &object, Path::Root).unwrap_or(object.line);
                flaws.push(Flaw::new(line, error.to_string()));
            }
        }
        flaws
    }
}

/// The line of the field whose path is written as `wanted`.
fn line_of(wanted: &str, node: &Node, path: Path<'_>) -> Option<usize> {
    if wanted.strip_prefix(&path.to_string())?.is_empty() {
        return Some(node.line);
    }
    let in_field = node.fields().find_map(|(name, child)| line_of(wanted, child, Path::Field(&path, name)));
    let mut items = node.items().iter().enumerate();
    in_field.or_else(|| items.find_map(|(index, item)| line_of(wanted, item, Path::Item(&path, index))))
}

/// The keywords of a structural schema that constrain a value.
#[derive(Default, Deserialize)]
#[serde(default, rename_all = "camelCase")]
pub(super) struct Schema {
    pub r#type: String,
    pub properties: BTreeMap<String, Schema>,
    pub items: Option<Box<Schema>>,
    pub required: Vec<String>,
    pub r#enum: Vec<serde_json::Value>,
    additional_properties: Option<Box<Schema>>,
    default: Option<serde_json::Value>,
    format: String,
    minimum: Option<f64>,
    maximum: Option<f64>,
    min_length: usize,
    max_length: Option<usize>,
    #[serde(rename = "minItems", alias = "minProperties")]
    min_entries: usize,
    #[serde(rename = "maxItems", alias = "maxProperties")]
    max_entries: Option<usize>,
    #[serde(deserialize_with = "compile_pattern")]
    pattern: Option<Regex>,
    #[serde(rename = "x-kubernetes-list-type")]
    list_type: String,
    #[serde(rename = "x-kubernetes-list-map-keys")]
    list_key: Option<[String; 1]>,
    #[serde(rename = "x-kubernetes-int-or-string")]
    is_int_or_string: bool,
    #[serde(rename = "x-kubernetes-preserve-unknown-fields")]
    preserves_unknown_fields: bool,
}

fn compile_pattern<'de, D: Deserializer<'de>>(deserializer: D) -> Result<Option<Regex>, D::Error> {
    Regex::new(&String::deserialize(deserializer)?).map(Some).map_err(serde::de::Error::custom)
}

impl Schema {
    fn walk(&self, node: &Node, path: Path<'_>, flaws: &mut Vec<Flaw>) {
        if let Some(expected) = self.unmet_type(node) {
            flaws.push(path.flaw(node.line, strict::wrong_type(expected, node)));
            return;
        }
        flaws.extend(self.constraints().into_iter().find_map(|constraint| constraint.check(node, path)));
        for (name, child) in node.entries() {
            let path = Path::Field(&path, name);
            match self.properties.get(&**name).or(self.additional_properties.as_deref()) {
                Some(_) if child.is_null() => {}
                Some(schema) => schema.walk(child, path, flaws),
                None if self.preserves_unknown_fields => {}
                None => {
                    let known: Vec<&str> = self.properties.keys().map(String::as_str).collect();
                    flaws.push(path.flaw(child.line, strict::unknown_field(name, &known)));
                }
            }
        }
        if let Some(schema) = &self.items {
            for (index, item) in node.items().iter().enumerate() {
                schema.walk(item, Path::Item(&path, index), flaws);
            }
        }
    }

    /// The type that `node` should have, if it has another.
    fn unmet_type(&self, node: &Node) -> Option<&'static str> {
        let value = &node.value;
        let (fits, expected) = match self.r#type.as_str() {
            "object" => (matches!(value, Value::Map(_)), "a mapping"),
            "array" => (matches!(value, Value::List(_)), "a list"),
            "string" => (matches!(value, Value::Text(_)), "a string"),
            "boolean" => (matches!(value, Value::Bool(_)), "true or false"),
            "integer" => (matches!(value, Value::Integer(_)), "a whole number"),
            "number" => (matches!(value, Value::Integer(_) | Value::Float(_)), "a number"),
            _ if self.is_int_or_string => {
                (matches!(value, Value::Integer(_) | Value::Text(_)), "a whole number or a string")
            }
            _ => return None,
        };
        if fits { None } else { Some(expected) }
    }

    /// The constraints on the value itself, without those on its fields and items.
    pub fn constraints(&self) -> Vec<Constraint<'_>> {
        let (lowest, highest) =
            if self.format == "int32" { (i32::MIN.into(), i32::MAX.into()) } else { (i64::MIN, i64::MAX) };
        let least = self.minimum.map_or(lowest, |minimum| minimum as i64);
        let most = self.maximum.map_or(highest, |maximum| maximum as i64);
        let mut constraints = vec![
            Constraint::Between(least, most),
            Constraint::Length(self.min_length, self.max_length.unwrap_or(usize::MAX)),
            Constraint::Entries(self.min_entries, self.max_entries.unwrap_or(usize::MAX)),
        ];
        constraints.extend(self.pattern.as_ref().map(Constraint::Pattern));
        if !self.r#enum.is_empty() {
            constraints.push(Constraint::OneOf(&self.r#enum));
        }
        if self.list_type == "set" {
            constraints.push(Constraint::Set);
        }
        if let Some([key]) = &self.list_key {
            constraints.push(Constraint::Unique(key));
        }
        for name in &self.required {
            if self.properties.get(name).is_none_or(|field| field.default.is_none()) {
                constraints.push(Constraint::Required(name));
            }
        }
        constraints
    }
}

#[cfg(test)]
#[allow(clippy::unwrap_used)]
mod tests {
    use std::collections::BTreeSet;

    use super::*;

    fn assert_rules_compile(rules: &CompiledSchema) {
        assert!(rules.validations.iter().all(Result::is_ok), "{:?}", rules.validations);
        let children = rules.items.iter().chain(&rules.additional_properties).map(Box::as_ref);
        children.chain(rules.properties.values()).for_each(assert_rules_compile);
    }

    /// A CRD that starts to use another keyword, such as `oneOf`, needs support for it here.
    #[test]
    fn every_keyword_pattern_and_rule_of_the_crds_is_understood() {
        let mut ignored = BTreeSet::new();
        for definition in &*DEFINITIONS {
            assert_rules_compile(&definition.compiled().as_ref().unwrap().1);
            let _: Schema = serde_ignored::deserialize(&definition.source, |path| {
                ignored.insert(path.to_string().rsplit('.').next().unwrap().to_owned());
            })
            .unwrap();
        }
        assert_eq!(Vec::from_iter(ignored), ["description", "nullable", "title", "x-kubernetes-validations"]);
    }
}
