//! Documents to objects: unpacks lists, skips unrelated kinds, and checks the rest as an API server would.

use std::collections::BTreeMap;

use base64::Engine as _;
use base64::engine::general_purpose::STANDARD;
use k8s_openapi::api::core::v1::{ConfigMap, Namespace, Secret, Service};
use k8s_openapi::api::discovery::v1::EndpointSlice;
use k8s_openapi::apimachinery::pkg::apis::meta::v1::ObjectMeta;
use portico_routing::api::Object;
use portico_routing::kind::Role;
use portico_routing::{GATEWAY_GROUP, Kind};
use serde::Deserialize;
use serde::de::DeserializeOwned;
use serde_json::json;

use super::files::File;
use super::node::{Node, Path, Value, abridged};
use super::schema::Definition;
use super::strict::{self, closest};
use super::{Flaw, rules};

const ENVELOPE: [&str; 5] = ["apiVersion", "kind", "metadata", "spec", "status"];

/// An object that routing reads.
pub struct Manifest {
    /// `file:line`.
    pub place: String,
    pub object: Object,
    /// As written, with its namespace and without its status.
    pub json: serde_json::Value,
    /// The values that the object's CRD refuses. They fail this object, and leave the rest of the input usable.
    pub violations: Vec<String>,
}

pub(super) struct Reader<'a> {
    file: &'a File,
    pub manifests: Vec<Manifest>,
    pub flaws: Vec<Flaw>,
    pub warnings: Vec<String>,
}

impl<'a> Reader<'a> {
    pub fn new(file: &'a File) -> Self {
        Self { file, manifests: Vec::new(), flaws: Vec::new(), warnings: Vec::new() }
    }

    pub fn read(&mut self, document: &Node) {
        self.read_item(document, None);
    }

    /// In a list such as `HTTPRouteList`, the API server leaves out the items' `apiVersion` and `kind`.
    fn read_item(&mut self, node: &Node, implied: Option<(&str, &str)>) {
        match &node.value {
            Value::Null => return,
            Value::List(items) => return items.iter().for_each(|item| self.read_item(item, implied)),
            Value::Map(entries) if entries.is_empty() => return,
            Value::Map(_) if self.file.in_folder && implied.is_none() && !resembles_an_object(node) => return,
            Value::Map(_) => {}
            _ => return self.refuse(node, "", format!("expected a Kubernetes object, found {}", node.type_name())),
        }
        let api_version = self.required_text(node, "apiVersion", implied.map(|(api_version, _)| api_version));
        let kind = self.required_text(node, "kind", implied.map(|(_, kind)| kind));
        let (Some(api_version), Some(kind)) = (api_version, kind) else { return };
        if let Some(item_kind) =
            kind.strip_suffix("List").filter(|item_kind| item_kind.is_empty() || node.get("items").is_some())
        {
            self.refuse_unknown(node, &["apiVersion", "kind", "metadata", "items"]);
            let implied = (!item_kind.is_empty()).then_some((api_version, item_kind));
            return node.get("items").into_iter().for_each(|items| self.read_item(items, implied));
        }
        let first_flaw = self.flaws.len();
        let (group, version) = api_version.rsplit_once('/').unwrap_or(("", api_version));
        let name = node.get("metadata").and_then(|metadata| metadata.get("name")?.text());
        let object = [Some(kind), name].into_iter().flatten().map(abridged).collect::<Vec<_>>().join(" ");
        let is_custom_filter = self.file.filter_kinds.iter().any(|it| it.group == group && it.kind == kind);
        match (Kind::find(group, kind), Definition::find(group, version, kind)) {
            (Some(Kind::Secret), _) if node.get("sops").is_some_and(Node::is_map) => {
                let place = self.place(node);
                self.warnings.push(format!("{place}: {object} is encrypted with SOPS, and is skipped"));
            }
            (Some(known), definition) if known.versions().contains(&version) => {
                self.read_object(node, known, (api_version, kind), definition);
            }
            _ if is_custom_filter => self.read_object(node, Kind::CustomFilter, (api_version, kind), None),
            (_, Some(definition)) => {
                self.refuse_unknown(node, &ENVELOPE);
                self.flaws.extend(definition.validate(node));
            }
            _ => self.refuse_near_miss(node, api_version, kind),
        }
        for flaw in &mut self.flaws[first_flaw..] {
            flaw.message = format!("{object}: {}", flaw.message);
        }
    }

    fn place(&self, node: &Node) -> String {
        format!("{}:{}", self.file.name, node.line)
    }

    fn read_object(
        &mut self,
        node: &Node,
        kind: Kind,
        (api_version, kind_name): (&str, &str),
        definition: Option<&Definition>,
    ) {
        let first_flaw = self.flaws.len();
        let metadata = self.metadata(node, kind);
        let body = node.without(&["apiVersion", "kind", "metadata", "status"]);
        self.check_shape(node, &body, kind);
        // A number too large for its type breaks a rule too, and the rule's message gives the range.
        let by_rules = rules::check(kind, api_version.rsplit('/').next().unwrap_or_default(), node);
        let mut by_type = self.flaws.split_off(first_flaw);
        by_type.retain(|flaw| {
            !flaw.message.ends_with(strict::OUT_OF_RANGE)
                || !by_rules.iter().any(|other| other.message.starts_with(&flaw.message))
        });
        self.flaws.extend(by_type.into_iter().chain(by_rules));
        if self.flaws.len() > first_flaw {
            return;
        }

        let by_crd = definition.map(|definition| definition.validate(node)).unwrap_or_default();
        let violations = by_crd.iter().map(|flaw| format!("line {}: {}", flaw.line, flaw.message)).collect();

        let envelope = [("apiVersion", json!(api_version)), ("kind", json!(kind_name)), ("metadata", json!(metadata))];
        let json = body.fields().map(|(name, field)| (name, field.to_json())).chain(envelope).collect();
        match Object::read(kind, &json) {
            Ok(object) => self.manifests.push(Manifest { place: self.place(node), object, json, violations }),
            Err(cause) => self.refuse(node, "", cause),
        }
    }

    /// Finds unknown fields, missing fields and wrong types. `body` is `node` without its envelope.
    fn check_shape(&mut self, node: &Node, body: &Node, kind: Kind) {
        match kind.role() {
            Role::Namespace => self.check::<Namespace>(body, Path::Root),
            Role::Backend if kind == Kind::Service => self.check::<Service>(body, Path::Root),
            Role::Backend => self.refuse_unknown(node, &ENVELOPE),
            Role::Endpoints => self.check::<EndpointSlice>(body, Path::Root),
            Role::Credential if kind == Kind::Secret => self.check_with_base64::<Secret>(body, "data"),
            Role::Credential => self.check_with_base64::<ConfigMap>(body, "binaryData"),
            Role::Extension if kind == Kind::CustomFilter => {}
            Role::Settings
            | Role::Parent
            | Role::Route(_)
            | Role::Grant
            | Role::AttachedPolicy
            | Role::BackendPolicy
            | Role::Claim
            | Role::Extension => {
                self.refuse_unknown(node, &ENVELOPE);
                // Routing's types are complete for the spec alone, so they get no metadata but a name.
                let name = Node { line: node.line, value: Value::Text("".into()) };
                let metadata = Node { line: node.line, value: Value::Map([("name".into(), name)].into()) };
                let spec = node.get("spec").map(|spec| ("spec".into(), spec.clone()));
                let fields = [("metadata".into(), metadata)].into_iter().chain(spec).collect();
                let spec_only = Node { line: node.line, value: Value::Map(fields) };
                strict::check(&spec_only, Path::Root, &mut self.flaws, |strict| Object::read(kind, strict));
            }
        }
    }

    /// Going through the API's own type also brings timestamps to the one form in which they can be compared.
    fn metadata(&mut self, node: &Node, kind: Kind) -> Option<ObjectMeta> {
        let Some(metadata) = node.get("metadata") else {
            self.refuse(node, "", "the required field `metadata` is missing");
            return None;
        };
        let metadata = if metadata.is_map() { metadata.without(&["managedFields"]) } else { metadata.clone() };
        let path = Path::Field(&Path::Root, "metadata");
        let mut metadata = strict::check(&metadata, path, &mut self.flaws, |strict| ObjectMeta::deserialize(strict))?;
        let namespace = metadata.namespace.filter(|namespace| !namespace.is_empty());
        metadata.namespace = kind.is_namespaced().then(|| namespace.unwrap_or_else(|| "default".to_owned()));
        Some(metadata)
    }

    /// The API server allows line breaks in base64, which the type `T` does not, and our message must not quote it.
    fn check_with_base64<T: DeserializeOwned>(&mut self, body: &Node, field: &str) {
        self.check::<T>(&body.without(&[field]), Path::Root);
        let (Some(data), path) = (body.get(field), Path::Field(&Path::Root, field)) else { return };
        self.check::<BTreeMap<String, String>>(data, path);
        for (name, entry) in data.fields() {
            if entry.text().is_some_and(|text| STANDARD.decode(text.replace(['\r', '\n'], "")).is_err()) {
                let plain = if field == "data" { "stringData" } else { "data" };
                let cause = format!("not valid base64; plain text belongs in `{plain}`{}", entry.placeholder_hint());
                self.flaws.push(Path::Field(&path, name).flaw(entry.line, cause));
            }
        }
    }

    fn check<T: DeserializeOwned>(&mut self, node: &Node, path: Path<'_>) {
        strict::check(node, path, &mut self.flaws, |strict| T::deserialize(strict));
    }

    /// Unrelated kinds are skipped, so a slip in `apiVersion` or `kind` would make an object vanish without a word.
    fn refuse_near_miss(&mut self, node: &Node, api_version: &str, kind: &str) {
        for (field, text, marks) in [("apiVersion", api_version, "-./"), ("kind", kind, "-")] {
            if text.is_empty() || !text.chars().all(|part| part.is_ascii_alphanumeric() || marks.contains(part)) {
                return self.refuse(node, field, format!("`{}` has a character that is not allowed", abridged(text)));
            }
        }
        if api_version == "v1" && closest(kind, ["List"]).is_some() {
            return self.refuse(node, "kind", "unknown kind; did you mean `List`?");
        }
        let group = api_version.rsplit_once('/').map_or(api_version, |(group, _)| group);
        for known in Kind::ALL {
            let expected: Vec<String> = (known.versions().iter())
                .map(|version| format!("{}/{version}", known.group()).trim_start_matches('/').to_owned())
                .collect();
            // Other projects have kinds of the same names, but none in Kubernetes' own groups.
            let is_near = !api_version.contains('/')
                || group == "core"
                || (group.ends_with("k8s.io") && known.group() == GATEWAY_GROUP)
                || closest(group, [known.group()]).is_some();
            if kind == known.name() && is_near {
                return self.refuse(node, "apiVersion", format!("expected {} for this kind", expected[0]));
            }
            if expected.iter().any(|candidate| candidate == api_version) {
                let siblings = Kind::ALL.iter().filter(|other| other.group() == known.group());
                if closest(kind, siblings.map(|other| other.name())) == Some(known.name()) {
                    return self.refuse(node, "kind", format!("unknown kind; did you mean `{known}`?"));
                }
            }
        }
    }

    fn required_text<'n>(&mut self, node: &'n Node, field: &str, implied: Option<&'n str>) -> Option<&'n str> {
        let text = node.get(field).map_or(implied, Node::text);
        if text.is_none() {
            let misspelt = node.fields().find(|(name, _)| closest(name, [field]).is_some());
            match misspelt {
                Some((name, _)) if name == field => self.refuse(node, field, "expected a string"),
                Some((name, _)) => self.refuse(node, name, strict::unknown_field(name, &[field])),
                None => self.refuse(node, "", format!("the required field `{field}` is missing")),
            }
        }
        text
    }

    fn refuse_unknown(&mut self, node: &Node, known: &[&str]) {
        for (name, value) in node.entries().iter().filter(|(name, _)| !known.contains(&&**name)) {
            self.flaws.push(Path::Field(&Path::Root, name).flaw(value.line, strict::unknown_field(name, known)));
        }
    }

    /// Blames one of the node's fields, or the node itself if `field` is empty.
    fn refuse(&mut self, node: &Node, field: &str, cause: impl std::fmt::Display) {
        let path = if field.is_empty() { Path::Root } else { Path::Field(&Path::Root, field) };
        self.flaws.push(path.flaw(node.get(field).unwrap_or(node).line, cause));
    }
}

/// Unlike a chart's values or a `package.json`.
fn resembles_an_object(node: &Node) -> bool {
    node.entries().iter().any(|(name, _)| matches!(&**name, "kind" | "metadata" | "spec"))
}
