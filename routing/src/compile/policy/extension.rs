//! The features that run users' code: external processing, Lua and Wasm.

use std::time::Duration;

use portico_crds::Reason;
use portico_crds::policy::{self as spec, DataKind, DataRef, FailureMode, TargetKind, TrafficPolicySpec};

use super::references::{Data, References};
use super::values;
use crate::compile::backend::Traffic;
use crate::model::{ExternalProcessing, Feature, ProcessedPart, TrafficFeature, Wasm};
use crate::status::Problem;

const MODULE_LIMIT: usize = 1 << 20;
/// Envoy's limit.
const LONGEST_TIMEOUT: Duration = Duration::from_secs(3600);

pub fn check_allowed(spec: &TrafficPolicySpec, enabled: bool) -> Result<(), Problem> {
    let features = [TrafficFeature::ExternalProcessing, TrafficFeature::Lua, TrafficFeature::Wasm];
    if !enabled && let Some(feature) = features.into_iter().find(|feature| feature.is_set_in(spec)) {
        let field = format!("spec.{}", Feature::from(feature).name());
        return Err(Problem::new(Reason::Disabled, "the ControlPlane has not enabled extension").at(field));
    }
    let is_broad = |target: &spec::TargetRef| matches!(target.kind, TargetKind::Gateway | TargetKind::ListenerSet);
    if spec.wasm.is_some() && spec.target_refs.iter().any(is_broad) {
        return Err(Problem::unsupported("attaches only to routes, since each rule carries the module").at("spec.wasm"));
    }
    Ok(())
}

pub fn external_processing(
    spec: &spec::ExternalProcessing,
    references: &mut References<'_>,
) -> Result<ExternalProcessing, Problem> {
    let timeout = values::period(&spec.timeout, "timeout")?;
    if timeout > Some(LONGEST_TIMEOUT) {
        return Err(Problem::unsupported("must not be longer than 1h").at("timeout"));
    }
    let (cluster, authority) = references.service(&spec.backend_ref, Traffic::Grpc)?;
    Ok(ExternalProcessing {
        cluster,
        authority,
        request: spec.request.unwrap_or(ProcessedPart::Headers),
        response: spec.response.unwrap_or(ProcessedPart::Headers),
        timeout,
        fails_open: spec.failure_mode == Some(FailureMode::Allow),
    })
}

fn code(reference: &DataRef, references: &References<'_>) -> Result<Data, Problem> {
    match reference.kind {
        DataKind::ConfigMap => references.data(reference),
        DataKind::Secret => Err(Problem::unsupported("must be ConfigMap, since code is not kept secret").at("kind")),
    }
}

pub fn lua(spec: &spec::LuaScript, references: &References<'_>) -> Result<String, Problem> {
    match (&spec.inline, &spec.value_ref) {
        (Some(script), None) => values::sized(script, spec::SCRIPT_LENGTH.max).map_err(|problem| problem.at("inline")),
        (None, Some(reference)) => code(reference, references)
            .and_then(|data| values::sized(data.text("lua")?, spec::SCRIPT_LENGTH.max))
            .map_err(|problem| problem.at("valueRef")),
        _ => Err(Problem::unsupported("exactly one of inline and valueRef must be set")),
    }
}

pub fn wasm(spec: &spec::WasmPlugin, references: &References<'_>) -> Result<Wasm, Problem> {
    const ABI_EXPORT: &[u8] = b"proxy_abi_version_0_";
    let module = code(&spec.module_ref, references).and_then(|data| {
        let module = data.bytes("plugin.wasm")?;
        if module.len() > MODULE_LIMIT {
            return Err(data.unusable(format_args!("plugin.wasm is longer than {MODULE_LIMIT} bytes")));
        }
        if !module.starts_with(b"\0asm\x01\0\0\0") || !module.windows(ABI_EXPORT.len()).any(|name| name == ABI_EXPORT) {
            return Err(data.unusable("plugin.wasm is not a Proxy-Wasm module"));
        }
        Ok(module.clone())
    });
    Ok(Wasm {
        name: references.policy().key.to_string(),
        module: module.map_err(|problem| problem.at("moduleRef"))?,
        root_id: values::optional(&spec.root_id, "rootID", |id| values::sized(id, spec::WASM_ROOT_ID_LENGTH.max))?,
        configuration: values::optional(&spec.configuration, "configuration", |text| {
            values::sized(text, spec::WASM_CONFIGURATION_LENGTH.max)
        })?,
        fails_open: spec.failure_mode == Some(FailureMode::Allow),
    })
}
