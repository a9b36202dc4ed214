//! An object of any kind that an installation has.

use k8s_openapi::Resource;
use k8s_openapi::api::apps::v1::Deployment;
use k8s_openapi::api::core::v1::{Namespace, ServiceAccount};
use k8s_openapi::api::networking::v1::NetworkPolicy;
use k8s_openapi::api::policy::v1::PodDisruptionBudget;
use k8s_openapi::api::rbac::v1::{ClusterRole, ClusterRoleBinding, Role, RoleBinding, Subject};
use k8s_openapi::apiextensions_apiserver::pkg::apis::apiextensions::v1::CustomResourceDefinition;
use k8s_openapi::apimachinery::pkg::apis::meta::v1::ObjectMeta;
use serde::Serialize;

macro_rules! manifest {
    ($($kind:ident),+) => {
        #[derive(Clone, Debug, Serialize)]
        #[serde(untagged)]
        pub enum Manifest {
            $($kind(Box<$kind>),)+
        }

        impl Manifest {
            pub fn kind(&self) -> &'static str {
                match self {
                    $(Self::$kind(_) => $kind::KIND,)+
                }
            }

            pub fn name(&self) -> &str {
                match self {
                    $(Self::$kind(object) => object.metadata.name.as_deref().unwrap_or_default(),)+
                }
            }

            pub fn metadata_mut(&mut self) -> &mut ObjectMeta {
                match self {
                    $(Self::$kind(object) => &mut object.metadata,)+
                }
            }
        }

        $(impl From<$kind> for Manifest {
            fn from(object: $kind) -> Self {
                Self::$kind(Box::new(object))
            }
        })+
    };
}

manifest!(
    Namespace,
    CustomResourceDefinition,
    ServiceAccount,
    ClusterRole,
    ClusterRoleBinding,
    Role,
    RoleBinding,
    NetworkPolicy,
    Deployment,
    PodDisruptionBudget
);

impl Manifest {
    /// Empty unless the object is a binding.
    pub fn subjects_mut(&mut self) -> &mut [Subject] {
        match self {
            Self::ClusterRoleBinding(binding) => binding.subjects.as_deref_mut().unwrap_or_default(),
            Self::RoleBinding(binding) => binding.subjects.as_deref_mut().unwrap_or_default(),
            _ => &mut [],
        }
    }
}
