//! The operator's own Pods.

use k8s_openapi::api::apps::v1::Deployment;
use k8s_openapi::api::core::v1::{
    Container, PodSpec, ProjectedVolumeSource, ServiceAccountTokenProjection, Volume, VolumeProjection,
};
use k8s_openapi::api::policy::v1::PodDisruptionBudget;
use portico_common::names::OPERATOR;
use portico_operator::Installation;
use portico_operator::desired::openshift::TOKEN_DIR;
use portico_operator::desired::pod;
use portico_routing::api::Labels;

use super::Options;

const TOKEN_VOLUME: &str = "cloud-token";

fn selector() -> Labels {
    pod::labels([("app.kubernetes.io/name", OPERATOR)])
}

pub fn container(options: &Options) -> Container {
    let Installation { controller_name, image, envoy_image, image_pull_policy } = &options.installation;
    let variables = [
        ("PORTICO_CONTROLLER_NAME", controller_name.as_str()),
        ("PORTICO_IMAGE", image),
        ("PORTICO_ENVOY_IMAGE", envoy_image),
        ("PORTICO_IMAGE_PULL_POLICY", image_pull_policy),
        ("PORTICO_LOG_LEVEL", &options.log.log_level.as_str().to_lowercase()),
        ("PORTICO_LOG_FORMAT", options.log.log_format.as_str()),
    ]
    .map(|(name, value)| pod::variable(name, value));
    Container {
        resources: Some(pod::resources(None, [("cpu", "10m"), ("memory", "32Mi")])),
        // Mounted on any cluster, since OLM cannot make it depend on the platform.
        volume_mounts: Some(vec![pod::read_only_mount(TOKEN_VOLUME, TOKEN_DIR)]),
        ..pod::role_container("operator", image, image_pull_policy, vec!["operator".to_owned()], variables.into())
    }
}

pub fn deployment(options: &Options) -> Deployment {
    let token = ServiceAccountTokenProjection {
        audience: Some("openshift".into()),
        path: "token".into(),
        ..Default::default()
    };
    let token = VolumeProjection { service_account_token: Some(token), ..Default::default() };
    let projected = ProjectedVolumeSource { sources: Some(vec![token]), ..Default::default() };
    let pod = PodSpec {
        service_account_name: Some(OPERATOR.into()),
        security_context: Some(pod::security()),
        containers: vec![container(options)],
        volumes: Some(vec![Volume { name: TOKEN_VOLUME.into(), projected: Some(projected), ..Default::default() }]),
        ..Default::default()
    };

    let spec = pod::deployment_spec(&selector(), Some(options.replicas.into()), pod::metadata(&selector()), pod);
    Deployment { metadata: options.namespaced(OPERATOR), spec: Some(spec), status: None }
}

pub fn budget(options: &Options) -> PodDisruptionBudget {
    PodDisruptionBudget {
        metadata: options.namespaced(OPERATOR),
        spec: Some(pod::budget_spec(&selector())),
        status: None,
    }
}
