//! Documents to objects: unpacks lists, skips unrelated kinds, and checks the rest as an API server would.

use std::collections::BTreeMap;

use base64::Engine as _;
use base64::engine::general_purpose::STANDARD;
use k8s_openapi::api::core::v1::{ConfigMap, Namespace, Secret, Service};
use k8s_openapi::api::discovery::v1::EndpointSlice;
use k8s_openapi::apimachinery::pkg::apis::meta::v1::ObjectMeta;
use portico_routing::api::Object;
use portico_routing::{GATEWAY_GROUP, Kind, PORTICO_GROUP};
use serde::Deserialize;
use serde::de::DeserializeOwned;

use super::files::File;
use super::node::{Node, Path, Value, abridged};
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
}

pub(super) struct Reader<'a> {
    file: &'a File,
    manifests: Vec<Manifest>,
    flaws: Vec<Flaw>,
}

impl<'a> Reader<'a> {
    pub fn new(file: &'a File) -> Self {
        Self { file, manifests: Vec::new(), flaws: Vec::new() }
    }

    pub fn finish(self) -> (Vec<Manifest>, Vec<Flaw>) {
        (self.manifests, self.flaws)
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
        match Kind::find(group, kind) {
            Some(known) if known.versions().contains(&version) => self.read_object(node, known, (api_version, kind)),
            _ if self.file.filter_kinds.iter().any(|it| it.group == group && it.kind == kind) => {
                self.read_object(node, Kind::CustomFilter, (api_version, kind));
            }
            _ if group == PORTICO_GROUP && version == "v1" && self.check_portico_spec(node, kind) => {}
            _ => self.refuse_near_miss(node, api_version, kind),
        }
        let name = node.get("metadata").and_then(|metadata| metadata.get("name")?.text());
        let object = [Some(kind), name].into_iter().flatten().map(abridged).collect::<Vec<_>>().join(" ");
        for flaw in &mut self.flaws[first_flaw..] {
            flaw.message = format!("{object}: {}", flaw.message);
        }
    }

    fn read_object(&mut self, node: &Node, kind: Kind, (api_version, kind_name): (&str, &str)) {
        let first_flaw = self.flaws.len();
        let metadata = self.metadata(node, kind);
        let body = node.without(&["apiVersion", "kind", "metadata", "status"]);
        match kind {
            Kind::Namespace => _ = self.check::<Namespace>(&body, Path::Root),
            Kind::Service => _ = self.check::<Service>(&body, Path::Root),
            Kind::EndpointSlice => _ = self.check::<EndpointSlice>(&body, Path::Root),
            Kind::Secret => self.check_with_base64::<Secret>(&body, "data"),
            Kind::ConfigMap => self.check_with_base64::<ConfigMap>(&body, "binaryData"),
            Kind::GatewayParameters => _ = self.check_portico_spec(node, kind.name()),
            Kind::CustomFilter => {}
            Kind::ServiceImport => self.refuse_unknown(node, &ENVELOPE),
            _ => {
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
        // A number too large for its type breaks a rule too, and the rule's message gives the range.
        let by_rules = rules::check(kind, node);
        let mut by_type = self.flaws.split_off(first_flaw);
        by_type.retain(|flaw| {
            !flaw.message.ends_with(strict::OUT_OF_RANGE)
                || !by_rules.iter().any(|other| other.message.starts_with(&flaw.message))
        });
        self.flaws.extend(by_type.into_iter().chain(by_rules));
        let Some(metadata) = metadata.filter(|_| self.flaws.len() == first_flaw) else { return };
        let mut json = body.to_json();
        json["apiVersion"] = api_version.into();
        json["kind"] = kind_name.into();
        json["metadata"] = serde_json::json!(metadata);
        match Object::read(kind, &json) {
            Ok(object) => {
                self.manifests.push(Manifest { place: format!("{}:{}", self.file.name, node.line), object, json });
            }
            Err(cause) => self.refuse(node, "", cause),
        }
    }

    /// Going through the API's own type also brings timestamps to the one form in which they can be compared.
    fn metadata(&mut self, node: &Node, kind: Kind) -> Option<ObjectMeta> {
        let Some(metadata) = node.get("metadata") else {
            self.refuse(node, "", "the required field `metadata` is missing");
            return None;
        };
        let metadata = if metadata.is_map() { metadata.without(&["managedFields"]) } else { metadata.clone() };
        let mut metadata: ObjectMeta = self.check(&metadata, Path::Field(&Path::Root, "metadata"))?;
        let namespace = metadata.namespace.filter(|namespace| !namespace.is_empty());
        metadata.namespace = kind.is_namespaced().then(|| namespace.unwrap_or_else(|| "default".to_owned()));
        Some(metadata)
    }

    /// Says whether the kind is one of Portico's.
    fn check_portico_spec(&mut self, node: &Node, kind: &str) -> bool {
        let empty = Node { line: node.line, value: Value::Map([].into()) };
        let (spec, path) = (node.get("spec").unwrap_or(&empty), Path::Field(&Path::Root, "spec"));
        match kind {
            "GatewayParameters" => _ = self.check::<portico_crds::GatewayParametersSpec>(spec, path),
            "ControlPlane" => _ = self.check::<portico_crds::ControlPlaneSpec>(spec, path),
            "DNSZone" => _ = self.check::<portico_crds::DNSZoneSpec>(spec, path),
            "DNSRecord" => _ = self.check::<portico_crds::DNSRecordSpec>(spec, path),
            _ => return false,
        }
        self.refuse_unknown(node, &ENVELOPE);
        true
    }

    /// The API server allows line breaks in base64, which the type `T` does not, and our message must not quote it.
    fn check_with_base64<T: DeserializeOwned>(&mut self, body: &Node, field: &str) {
        self.check::<T>(&body.without(&[field]), Path::Root);
        let (Some(data), path) = (body.get(field), Path::Field(&Path::Root, field)) else { return };
        self.check::<BTreeMap<String, String>>(data, path);
        for (name, entry) in data.fields() {
            if entry.text().is_some_and(|text| STANDARD.decode(text.replace(['\r', '\n'], "")).is_err()) {
                let plain = if field == "data" { "stringData" } else { "data" };
                let cause = format!("not valid base64; plain text belongs in `{plain}`");
                self.flaws.push(Path::Field(&path, name).flaw(entry.line, cause));
            }
        }
    }

    fn check<T: DeserializeOwned>(&mut self, node: &Node, path: Path<'_>) -> Option<T> {
        strict::check(node, path, &mut self.flaws, |strict| Deserialize::deserialize(strict))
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
