//! Proxy-Wasm plugins.

use envoy_types::pb::envoy::config::core::v3::{AsyncDataSource, DataSource, async_data_source, data_source};
use envoy_types::pb::envoy::extensions::filters::http::wasm::v3::Wasm;
use envoy_types::pb::envoy::extensions::wasm::v3::{FailurePolicy, PluginConfig, VmConfig, plugin_config::Vm};
use envoy_types::pb::google::protobuf::StringValue;

use super::proto;
use crate::resources::filters::{ChainFilter, run, slot};

pub const FILTER: ChainFilter = slot("portico.wasm", |rule, _| {
    let spec = rule.policies()?.traffic.wasm.as_ref()?;
    let bytes = Some(data_source::Specifier::InlineBytes(spec.module.to_vec()));
    let module = async_data_source::Specifier::Local(DataSource { specifier: bytes, ..Default::default() });
    let machine = VmConfig {
        vm_id: spec.name.clone(),
        runtime: "envoy.wasm.runtime.v8".into(),
        code: Some(AsyncDataSource { specifier: Some(module) }),
        ..Default::default()
    };
    let config = PluginConfig {
        name: spec.name.clone(),
        root_id: spec.root_id.clone().unwrap_or_default(),
        vm: Some(Vm::VmConfig(machine)),
        configuration: spec.configuration.clone().map(|value| proto::any(StringValue { value })),
        failure_policy: if spec.fails_open { FailurePolicy::FailOpen } else { FailurePolicy::FailReload }.into(),
        ..Default::default()
    };
    run(Wasm { config: Some(config) })
});
