//! Every reason that Portico gives in a condition, an Event or a diagnosis.

mod remedy;

pub use remedy::{Remedy, Topic};

use crate::named_enum::named_enum;

named_enum! {
    /// The cause of a condition, an Event or a finding. The troubleshooting page lists the reasons in this order.
    pub enum Reason {
        // The installation.
        NotInstalled,
        KubernetesTooOld,
        CRDMissing,
        UnsupportedVersion,
        MixedVersions,
        PermissionMissing,
        PorticoNotReady,
        Progressing,
        RolloutFailed,
        ScaledToZero,
        NoGatewayClass,
        RevisionNotFound,
        Duplicate,
        RevisionFailed,
        Halted,
        StatusOutdated,
        NamespaceNotWatched,
        LimitExceeded,
        Pending,

        // Gateways and addresses.
        ClassNotFound,
        InvalidParameters,
        LoadBalancerPending,
        AddressNotAssigned,
        SyncLoadBalancerFailed,
        AllocationFailed,
        AddressNotUsable,
        UnsupportedAddress,
        ReplacementPending,
        NameCollision,
        ProvisioningFailed,
        PodsRefused,
        HostAccessForbidden,
        HostPortConflict,
        NoNodeAddress,
        NodePortNeeded,
        ProxiesNotReady,
        NoResources,
        ProxyOutOfSync,
        ProxyRejected,
        ExtensionFailed,

        // Listeners and certificates.
        NoListener,
        ListenersNotValid,
        ListenersNotResolved,
        ServiceNotFound,
        HostnameConflict,
        ProtocolConflict,
        PortUnavailable,
        UnsupportedProtocol,
        PortNotAllowed,
        InvalidListenerFilterOrder,
        InvalidRouteKinds,
        NotAllowed,
        ParentNotAccepted,
        InvalidCertificateRef,
        InvalidClientCertificateRef,
        InvalidCACertificateRef,
        InvalidCACertificateKind,
        NoValidCACertificate,
        CertificateExpired,
        CertificateExpiresSoon,
        CertificateNameMismatch,
        Misdirected,
        PathParameters,
        RefusedByClientPolicy,

        // Routes and policies.
        NoRule,
        RuleShadowed,
        ParentNotFound,
        NoMatchingParent,
        NotAllowedByListeners,
        HostnameReserved,
        HostnameTaken,
        HostnameNotAllowed,
        HiddenByListener,
        ListenerNotAccepted,
        SecurityPolicyRequired,
        ExternalTrafficPolicyCluster,
        NoMatchingListenerHostname,
        RefNotPermitted,
        BackendNotFound,
        NoBackend,
        NoEndpoints,
        InvalidKind,
        FilterNotFound,
        UnsupportedValue,
        IncompatibleFilters,
        Invalid,
        InvalidPolicy,
        InvalidBackendTLS,
        InvalidReference,
        TargetNotFound,
        Conflicted,
        NotApplicable,
        Disabled,

        // DNS.
        RecordNotFound,
        UnmanagedDNS,
        NoAddress,
        RecordNotWritten,
        ZoneNotDelegated,
        NameNotResolved,
        NameLeadsElsewhere,
        InvalidCredentials,
        InvalidSettings,
        InvalidRecord,
        ProviderError,
        DomainAlreadyInUse,
        NamespaceNotAllowed,
        UnderForeignWildcard,
        DryRun,
        DanglingName,
        NamesLeftBehind,
        OrphanedNames,

        // All is well.
        Accepted,
        Programmed,
        ResolvedRefs,
        NoConflicts,
        SupportedVersion,
        Ready,
        Updated,
        InUse,
        Unused,
        AuthorityCreated,

        // How a Gateway is reached.
        LoadBalancerProvisioned,
        NodePort,
        NodePortFallback,
        ClusterIP,
        HostAccess,
        Advertised,

        // Details of listeners and policies, which the message explains.
        ConfigurationChanged,
        OverlappingHostnames,
        OverlappingCertificates,
        LockedPolicy,
        OlderPolicy,
        MoreSpecificPolicy,

        // DNS progress, and summaries of other conditions.
        ProviderSuccess,
        Delegated,
        DriftRepaired,
        OrphansFound,
        NoFailedZones,
        FailedZones,
        UnknownZones,
        AllListenersReady,
        SomeListenersNotReady,
    }
}

impl Reason {
    /// Whether a listener is refused because another listener has its port.
    pub fn is_listener_conflict(self) -> bool {
        matches!(self, Self::HostnameConflict | Self::ProtocolConflict)
    }
}
