//! The flag that switches extensions on.

use std::time::Duration;

use anyhow::Context;
use portico_crds::{ExtensionFailureMode, ExtensionHook, ExtensionKind, ExtensionServer, Extensions};
use portico_routing::Engine;
use portico_routing::api::{CustomFilter, Object};
use portico_xds::extension::{Client, Hook, ServerSettings};
use serde_json::{Value, json};

const DEFAULT_TIMEOUT_MILLISECONDS: u32 = 1000;

#[derive(clap::Args, Clone, Debug)]
pub struct ExtensionFlags {
    /// A ControlPlane's spec.extensions as YAML or JSON, such as '{patchPolicies: true}'
    #[arg(long, env = "PORTICO_EXTENSIONS", value_name = "YAML", default_value = "{}", value_parser = parse)]
    pub extensions: Extensions,
}

impl ExtensionFlags {
    pub fn kinds(&self) -> impl Iterator<Item = &ExtensionKind> {
        self.extensions.server.iter().flat_map(|server| &server.kinds)
    }

    pub fn engine(&self, controller_names: &[String]) -> Engine {
        let mut engine = Engine::new(controller_names);
        engine.enable_extensions(self.extensions.route_extensions);
        for ExtensionKind { group, kind, .. } in self.kinds() {
            engine.apply(Object::CustomFilter(Box::new(CustomFilter::of_kind(group, kind))));
        }
        engine
    }

    pub(super) fn client(&self) -> anyhow::Result<Option<Client>> {
        let Some(server) = &self.extensions.server else { return Ok(None) };
        let hook = |hook: &ExtensionHook| match hook {
            ExtensionHook::Route => Hook::Route,
            ExtensionHook::VirtualHost => Hook::VirtualHost,
            ExtensionHook::Listener => Hook::Listener,
            ExtensionHook::Translation => Hook::Translation,
        };
        let client = Client::new(ServerSettings {
            url: server.url.clone(),
            authorities: server.ca_bundle.clone(),
            hooks: server.hooks.iter().map(hook).collect(),
            timeout: Duration::from_millis(server.timeout_milliseconds.unwrap_or(DEFAULT_TIMEOUT_MILLISECONDS).into()),
            fails_open: server.failure_mode == Some(ExtensionFailureMode::Open),
        });
        client.map(Some).context("the extension server's url or caBundle cannot be used")
    }
}

fn parse(text: &str) -> Result<Extensions, String> {
    let given: Value = serde_saphyr::from_str(text).map_err(|error| error.to_string())?;
    let extensions: Extensions = serde_json::from_value(given.clone()).map_err(|error| error.to_string())?;
    let understood = json!(extensions);
    for (given, understood) in [(&given, &understood), (&given["server"], &understood["server"])] {
        let is_lost = |(name, value): &(&String, &Value)| {
            understood.get(name).is_none() && !value.is_null() && **value != json!([])
        };
        if let Some((name, _)) = given.as_object().into_iter().flatten().find(is_lost) {
            return Err(format!("unknown field `{name}`"));
        }
    }
    extensions.server.iter().try_for_each(check)?;
    Ok(extensions)
}

/// The CRD has the same rules.
fn check(server: &ExtensionServer) -> Result<(), &'static str> {
    if !server.kinds.is_empty() && !server.hooks.contains(&ExtensionHook::Route) {
        return Err("server.kinds: they need the Route hook");
    }
    match (server.url.split_once("://"), &server.ca_bundle) {
        (Some(("http", _)), None) | (Some(("https", _)), Some(_)) => Ok(()),
        _ => Err("server.url: expected http://HOST:PORT, or https://HOST:PORT together with caBundle"),
    }
}
