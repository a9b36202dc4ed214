//! GatewayParameters: checking them, and combining a class's with a Gateway's.

use std::sync::Arc;

use kube::api::ApiResource;
use portico_crds::{
    AllowedOverrides, Autoscaling, Condition, DnsParameters, GatewayParameters, GatewayParametersSpec,
    GatewayParametersStatus, Resources,
};
use portico_routing::api::Target;

use super::objects::{Class, Gateway, SERVICE_TYPE_ANNOTATION};
use super::{Context, pod};
use crate::runtime::{Key, Queue, Requeue, conditions, names};

const DEFAULT_OVERRIDES: [&str; 6] =
    ["proxy.replicas", "proxy.autoscaling", "proxy.resources", "proxy.drain", "service.type", "dns.*"];
const RESERVED_KEYS: [&str; 4] =
    ["portico.dev/*", names::GATEWAY_NAME_LABEL, names::GATEWAY_CLASS_LABEL, names::MANAGED_BY_LABEL];

/// The settings of one Gateway, with every default filled in.
#[derive(Clone, Debug, PartialEq)]
pub struct Resolved {
    pub scaling: Scaling,
    pub resources: Option<Resources>,
    pub drain_delay_seconds: i32,
    pub drain_timeout_seconds: i32,
    pub service_type: ServiceType,
    pub dns: DnsParameters,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Scaling {
    Fixed(i32),
    Automatic { min: i32, max: i32, cpu_percent: i32 },
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, serde::Serialize)]
pub enum ServiceType {
    LoadBalancer,
    NodePort,
    #[serde(rename = "ClusterIP")]
    ClusterIp,
}

impl Context {
    /// A Gateway's settings, or the field at fault and why.
    pub fn resolve_parameters(&self, gateway: &Gateway) -> Result<Resolved, String> {
        let class = self.classes.get(&Key::cluster(gateway.class_name()));
        let of_class = class.map(|class| self.class_parameters(&class)).transpose();
        let of_class = of_class.map_err(|cause| format!("GatewayClass {}: {cause}", gateway.class_name()))?;
        let reference = gateway.api.spec.infrastructure.parameters_ref.as_ref();
        let own =
            reference.map(|reference| self.find_parameters(reference.target(), &gateway.key.namespace)).transpose();
        let own = own.map_err(|cause| format!("spec.infrastructure.parametersRef: {cause}"))?;
        resolve(gateway, &of_class.unwrap_or_default(), &own.unwrap_or_default(), self.is_single_node())
    }

    pub(super) fn class_parameters(&self, class: &Class) -> Result<GatewayParametersSpec, String> {
        let Some(reference) = &class.spec.parameters_ref else { return Ok(GatewayParametersSpec::default()) };
        let namespace = reference.namespace.as_deref().unwrap_or_default();
        self.find_parameters(reference.target(), namespace).map_err(|cause| format!("spec.parametersRef: {cause}"))
    }

    fn find_parameters(&self, target: Target<'_>, namespace: &str) -> Result<GatewayParametersSpec, String> {
        if (target.group, target.kind) != (portico_crds::GROUP, "GatewayParameters") {
            return Err(format!("{} is not supported, only GatewayParameters.portico.dev", target.qualified_kind()));
        }
        if namespace.is_empty() {
            return Err("namespace is required".to_owned());
        }
        let key = Key::new(namespace, target.name);
        let found = self.parameters.get(&key).ok_or_else(|| format!("GatewayParameters {key} does not exist"))?;
        check(&found.spec).map_err(|cause| format!("GatewayParameters {key}: {cause}"))?;
        Ok(found.spec.clone())
    }
}

/// What the schema cannot check.
pub fn check(spec: &GatewayParametersSpec) -> Result<(), String> {
    let Some(proxy) = &spec.proxy else { return Ok(()) };
    if let Some(Autoscaling { min_replicas: Some(min), max_replicas: Some(max), .. }) = proxy.autoscaling
        && min > max
    {
        return Err(format!("spec.proxy.autoscaling.minReplicas: {min} is more than maxReplicas"));
    }
    proxy.resources.iter().try_for_each(pod::check_resources).map_err(|cause| format!("spec.proxy.resources.{cause}"))
}

/// Lays a Gateway's `own` parameters over its class's, as far as the class allows.
pub fn resolve(
    gateway: &Gateway,
    class: &GatewayParametersSpec,
    own: &GatewayParametersSpec,
    single_node: bool,
) -> Result<Resolved, String> {
    check_overrides(gateway, own, &class.allowed_overrides.clone().unwrap_or_default())?;
    let service_type = match gateway.service_type.as_deref() {
        None | Some("LoadBalancer") => ServiceType::LoadBalancer,
        Some("NodePort") => ServiceType::NodePort,
        Some("ClusterIP") => ServiceType::ClusterIp,
        Some(other) => {
            return Err(format!(
                "metadata.annotations[{SERVICE_TYPE_ANNOTATION}]: {other:?} is not LoadBalancer, NodePort or ClusterIP"
            ));
        }
    };
    let proxies = || [own, class].into_iter().filter_map(|spec| spec.proxy.as_ref());
    let drains = || proxies().filter_map(|proxy| proxy.drain.as_ref());
    let scaled_by = proxies().find(|proxy| proxy.replicas.is_some() || proxy.autoscaling.is_some());
    let scaling = scaled_by.and_then(|proxy| proxy.replicas).map(Scaling::Fixed).unwrap_or_else(|| {
        let given = scaled_by.and_then(|proxy| proxy.autoscaling.clone()).unwrap_or_default();
        let min = given.min_replicas.unwrap_or(if single_node || given.max_replicas == Some(1) { 1 } else { 2 });
        let max = given.max_replicas.unwrap_or(min.max(10));
        Scaling::Automatic { min, max, cpu_percent: given.target_cpu_utilization.unwrap_or(80) }
    });
    Ok(Resolved {
        scaling,
        resources: proxies().find_map(|proxy| proxy.resources.clone()),
        drain_delay_seconds: drains().find_map(|drain| drain.delay_seconds).unwrap_or(15),
        drain_timeout_seconds: drains().find_map(|drain| drain.timeout_seconds).unwrap_or(60),
        service_type,
        dns: own.dns.clone().unwrap_or_default().or(class.dns.clone().unwrap_or_default()),
    })
}

fn check_overrides(gateway: &Gateway, own: &GatewayParametersSpec, allowed: &AllowedOverrides) -> Result<(), String> {
    let refused =
        |place: &str, what: &str| Err(format!("{place}: GatewayClass {} does not allow {what}", gateway.class_name()));
    let allows = |field: &str| {
        allowed.fields.as_ref().map_or(any_matches(&DEFAULT_OVERRIDES, field), |list| any_matches(list, field))
    };
    if own.allowed_overrides.is_some() {
        return Err("spec.infrastructure.parametersRef: only a class's parameters may set allowedOverrides".to_owned());
    }
    // Going by the serialized form, a field that is added later is refused until it is allowed.
    let sections = serde_json::to_value(own).unwrap_or_default();
    for (section, fields) in sections.as_object().into_iter().flatten() {
        let fields = fields.as_object().into_iter().flatten().filter(|(_, value)| !value.is_null());
        if let Some(field) = fields.map(|(field, _)| format!("{section}.{field}")).find(|field| !allows(field)) {
            return refused("spec.infrastructure.parametersRef", &format!("a Gateway to set {field}"));
        }
    }
    if gateway.service_type.is_some() && !allows("service.type") {
        return refused(&format!("metadata.annotations[{SERVICE_TYPE_ANNOTATION}]"), "a Gateway to set service.type");
    }
    let infrastructure = &gateway.api.spec.infrastructure;
    for (place, entries, list) in [
        ("spec.infrastructure.labels", &infrastructure.labels, &allowed.labels),
        ("spec.infrastructure.annotations", &infrastructure.annotations, &allowed.annotations),
    ] {
        for key in entries.keys() {
            if any_matches(&RESERVED_KEYS, key) {
                return Err(format!("{place}: the key {key} is reserved for Portico"));
            }
            if list.as_ref().is_some_and(|list| !any_matches(list, key)) {
                return refused(place, &format!("the key {key}"));
            }
        }
    }
    Ok(())
}

fn any_matches(patterns: &[impl AsRef<str>], name: &str) -> bool {
    let mut patterns = patterns.iter().map(AsRef::as_ref);
    patterns.any(|pattern| pattern.strip_suffix('*').map_or(pattern == name, |prefix| name.starts_with(prefix)))
}

/// Reports on the parameters that this installation's classes and Gateways use.
pub(super) fn start(context: &Arc<Context>) {
    let queue = Queue::default();
    let (pending, classes) = (queue.clone(), context.clone());
    context.classes.on_change(move |_, _, _| pending.extend(classes.parameters.keys()));
    let pending = queue.clone();
    context.parameters.on_change(move |key, _, _| pending.push(key.clone()));
    let pending = queue.clone();
    context.gateways.on_change(move |key, _, new| {
        let reference = new.and_then(|gateway| gateway.api.spec.infrastructure.parameters_ref.as_ref());
        pending.extend(reference.map(|reference| Key::new(&key.namespace, &reference.name)));
    });
    context.control("parameters", &queue, |context| context.parameters.keys(), reconcile);
}

async fn reconcile(context: Arc<Context>, key: Key) -> anyhow::Result<Requeue> {
    let Some(parameters) = context.parameters.get(&key).filter(|_| is_used(&context, &key)) else { return Ok(None) };
    let accepted = match check(&parameters.spec) {
        Ok(()) => Condition::new("Accepted", true, "Accepted", "The parameters are valid"),
        Err(cause) => Condition::new("Accepted", false, "Invalid", cause),
    };
    let stored = parameters.status.clone().unwrap_or_default();
    let conditions = conditions::merge(&stored.conditions, [accepted], parameters.metadata.generation);
    let status = GatewayParametersStatus { conditions };
    if status != stored {
        context.writer.apply_status(&ApiResource::erase::<GatewayParameters>(&()), &key, &status).await?;
    }
    Ok(None)
}

fn is_used(context: &Context, key: &Key) -> bool {
    let by_class = context.classes.keys().iter().filter_map(|class| context.our_class(&class.name)).any(|class| {
        class
            .spec
            .parameters_ref
            .as_ref()
            .is_some_and(|to| to.name == key.name && to.namespace.as_ref() == Some(&key.namespace))
    });
    by_class
        || context.gateways.in_namespace(&key.namespace).iter().any(|gateway| {
            let reference = gateway.api.spec.infrastructure.parameters_ref.as_ref();
            reference.is_some_and(|to| to.name == key.name) && context.is_ours(gateway)
        })
}
