//! What every feature of a policy declares. The declarations are in `security.rs`, `traffic.rs` and `client.rs`.

use crate::protocol::Protocol;

pub(crate) struct Declaration {
    /// The feature's path in the spec, which is also its name in `disable`.
    pub name: &'static str,
    pub scope: Scope,
    /// Whether the feature establishes who sends a request.
    pub authenticates: bool,
    pub if_invalid: IfInvalid,
    /// Whether an unknown field inside the feature is only reported. That is safe where no field could restrict access.
    pub tolerates_unknown_fields: bool,
}

/// Where a feature applies.
#[derive(Clone, Copy, PartialEq, Eq)]
pub(crate) enum Scope {
    /// HTTP requests.
    Http,
    /// HTTP requests, and the connections of TCPRoutes and TLSRoutes.
    Tcp,
    /// The traffic of every kind of route.
    AllRoutes,
    /// A listener's connections. Without TLS, the listeners of a port share their connections, and so the feature.
    Listener,
    /// A whole port, since the feature acts before a server name is known.
    Port,
}

impl Scope {
    /// Whether the feature applies to the routes of a listener with this protocol.
    pub fn covers_routes_of(self, protocol: Protocol) -> bool {
        match self {
            Self::Http => protocol.is_http(),
            Self::Tcp => protocol != Protocol::Udp,
            Self::AllRoutes => true,
            Self::Listener | Self::Port => false,
        }
    }
}

/// What happens to the targets of an invalid policy that sets the feature.
#[derive(Clone, Copy, PartialEq, Eq)]
pub(crate) enum IfInvalid {
    /// They are served without the policy.
    SkipPolicy,
    /// Their traffic fails.
    FailClosed,
    /// Only traffic under a SecurityPolicy fails, since its checks rely on how the feature reads a request.
    FailClosedIfSecured,
}

/// Declares the features of one kind of policy: an enum that names them, and a struct that holds their settings.
///
/// Beside the fields of [`Declaration`], each feature has `in_spec`, which says whether a spec sets it, and `weight`,
/// which gives the bytes that it adds to every match that it applies to.
macro_rules! features {
    (
        enum $feature:ident; struct $settings:ident; spec $spec:ty;
        $($variant:ident($field:ident: $type:ty) = $name:literal {
            scope: $scope:ident,
            authenticates: $authenticates:literal,
            if_invalid: $if_invalid:ident,
            tolerates_unknown_fields: $tolerates:literal,
            in_spec: $in_spec:expr,
            weight: $weight:expr,
        })*
    ) => {
        #[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
        pub enum $feature {
            $($variant,)*
        }

        #[derive(Clone, Debug, Default, PartialEq)]
        pub struct $settings {
            $(pub $field: Option<std::sync::Arc<$type>>,)*
        }

        impl $feature {
            pub const ALL: &[Self] = &[$(Self::$variant,)*];

            pub(super) fn declaration(self) -> $crate::model::feature::Declaration {
                use $crate::model::feature::{Declaration, IfInvalid, Scope};
                match self {
                    $(Self::$variant => Declaration {
                        name: $name,
                        scope: Scope::$scope,
                        authenticates: $authenticates,
                        if_invalid: IfInvalid::$if_invalid,
                        tolerates_unknown_fields: $tolerates,
                    },)*
                }
            }

            pub(crate) fn is_set_in(self, spec: &$spec) -> bool {
                let is_set: fn(&$spec) -> bool = match self {
                    $(Self::$variant => $in_spec,)*
                };
                is_set(spec)
            }
        }

        impl $settings {
            pub(super) fn has(&self, feature: $feature) -> bool {
                match feature {
                    $($feature::$variant => self.$field.is_some(),)*
                }
            }

            pub(super) fn copy(&mut self, feature: $feature, source: &Self) {
                match feature {
                    $($feature::$variant => self.$field.clone_from(&source.$field),)*
                }
            }

            pub(super) fn weight(&self, all: &$crate::model::Policies) -> u64 {
                let mut bytes = 0;
                $(if let Some(settings) = &self.$field {
                    let weigh: fn(&$type, &$crate::model::Policies) -> u64 = $weight;
                    bytes += weigh(settings, all);
                })*
                bytes
            }
        }
    };
}

pub(super) use features;
