//! The Pods of the rate limit service.

use k8s_openapi::api::apps::v1::Deployment;
use k8s_openapi::api::core::v1::{Container, EnvVar, EnvVarSource, PodSpec, SecretKeySelector};
use portico_common::endpoints::TLS_DIR;
use portico_common::endpoints::rate_limit::NAME;
use portico_crds::RateLimitService;
use portico_routing::api::Labels;

use super::pod;
use crate::settings::Settings;

const DEFAULT_REQUESTS: [(&str, &str); 2] = [("cpu", "50m"), ("memory", "64Mi")];

pub fn selector() -> Labels {
    pod::labels([("app.kubernetes.io/name", NAME)])
}

pub fn deployment(service: &RateLimitService, settings: &Settings, single_node: bool) -> Deployment {
    let replicas = match &service.redis {
        Some(redis) => redis.replicas.unwrap_or(if single_node { 1 } else { 2 }),
        // Two Pods that counted in memory would each give out the whole budget.
        None => 1,
    };
    let spec = PodSpec {
        service_account_name: Some(NAME.into()),
        automount_service_account_token: Some(false),
        security_context: Some(pod::security()),
        containers: vec![container(service, settings)],
        volumes: Some(vec![pod::secret_volume("tls", NAME)]),
        ..Default::default()
    };
    pod::deployment(&selector(), replicas, spec)
}

fn container(service: &RateLimitService, settings: &Settings) -> Container {
    let installation = &settings.installation;
    let mut args = vec!["ratelimit".to_owned(), format!("--tls-dir={TLS_DIR}")];
    args.extend(pod::log_args(&settings.runtime.log));
    let variables = service.redis.iter().map(|redis| redis_url(&redis.secret_name)).collect();
    Container {
        resources: Some(pod::resources(service.resources.as_ref(), DEFAULT_REQUESTS)),
        volume_mounts: Some(vec![pod::read_only_mount("tls", TLS_DIR)]),
        ..pod::role_container("ratelimit", &installation.image, &installation.image_pull_policy, args, variables)
    }
}

fn redis_url(secret: &str) -> EnvVar {
    let key = SecretKeySelector { name: secret.into(), key: "url".into(), optional: None };
    let source = EnvVarSource { secret_key_ref: Some(key), ..Default::default() };
    EnvVar { name: "PORTICO_REDIS_URL".into(), value: None, value_from: Some(source) }
}
