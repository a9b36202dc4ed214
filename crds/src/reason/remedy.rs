//! What to do about each reason. `doctor` and `explain` print these texts, and the troubleshooting page lists them.

use super::Reason;

/// A section of the troubleshooting page.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Topic {
    Installation,
    Gateways,
    Listeners,
    Routes,
    Dns,
}

impl Topic {
    pub fn title(self) -> &'static str {
        match self {
            Self::Installation => "The installation",
            Self::Gateways => "Gateways and addresses",
            Self::Listeners => "Listeners and certificates",
            Self::Routes => "Routes and policies",
            Self::Dns => "DNS",
        }
    }

    fn remedy(self, text: &'static str) -> Remedy {
        Remedy { topic: self, text }
    }
}

/// Advice for a reason. Neighbours in [`Reason::ALL`] with equal remedies share a row of the troubleshooting page.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Remedy {
    pub topic: Topic,
    /// Markdown, without a final full stop.
    pub text: &'static str,
}

impl Reason {
    /// `None` where nothing is wrong, or where the message says all that there is to say.
    pub fn remedy(self) -> Option<Remedy> {
        let remedy = match self {
            Self::NotInstalled => Topic::Installation
                .remedy("Install Portico, or pass the `--controller-name` that it was installed with"),
            Self::KubernetesTooOld => Topic::Installation.remedy("Upgrade the cluster"),
            Self::CRDMissing => Topic::Installation.remedy(
                "Apply Portico's manifests again. The operator installs the Gateway API's CRDs unless told not to; \
                 its log says what stops it",
            ),
            Self::UnsupportedVersion | Self::MixedVersions => {
                Topic::Installation.remedy("Apply all the CRDs of one Gateway API release from v1.2 to v1.6")
            }
            Self::PermissionMissing => Topic::Installation.remedy(
                "For a ServiceAccount, apply Portico's manifests again. To install, use a cluster administrator's \
                 credentials",
            ),
            Self::PorticoNotReady | Self::Progressing | Self::RolloutFailed => Topic::Installation
                .remedy("Unless it has only just started, see the Deployment's Events and its Pods' logs"),
            Self::ScaledToZero => Topic::Installation.remedy("Raise `replicas` in the ControlPlane"),
            Self::NoGatewayClass => {
                Topic::Installation.remedy("Create a GatewayClass whose `controllerName` is Portico's")
            }
            Self::RevisionNotFound => Topic::Installation
                .remedy("Name a ControlPlaneRevision that exists in the ControlPlane's `updateStrategy`, or none"),
            Self::Duplicate => {
                Topic::Installation.remedy("Delete this ControlPlane: an installation uses only its oldest")
            }
            Self::RevisionFailed | Self::Halted => Topic::Installation.remedy(
                "Mend the ControlPlane or go back to the earlier version; the Gateways that have not moved still \
                 run on it",
            ),
            Self::StatusOutdated => Topic::Installation.remedy(
                "If it lasts, Portico is not running or may not write the status. `portico doctor` tells which",
            ),
            Self::NamespaceNotWatched => {
                Topic::Installation.remedy("Add the namespace to the ControlPlane's `spec.watchedNamespaces`")
            }
            Self::LimitExceeded => Topic::Installation.remedy(
                "The route answers 500. Use fewer matches, hostnames or patterns in it, or shorter lists in its \
                 policies, or spread routes over more namespaces. On a SecurityPolicy, let one policy serve several \
                 targets in place of many that read the same Secret",
            ),
            Self::Pending => Topic::Installation.remedy("Wait for the object that the message names, or mend it"),
            Self::ClassNotFound => {
                Topic::Gateways.remedy("Create the GatewayClass, or correct `spec.gatewayClassName`")
            }
            Self::InvalidParameters => Topic::Gateways.remedy(
                "Correct the field in the GatewayParameters, or have the class allow it. Running proxies stay as \
                 they are",
            ),
            Self::LoadBalancerPending | Self::AddressNotAssigned => Topic::Gateways.remedy(
                "Install a load-balancer controller such as MetalLB, or set `service.type: NodePort` or \
                 `proxy.hostAccess` in the class's GatewayParameters",
            ),
            Self::SyncLoadBalancerFailed | Self::AllocationFailed => Topic::Gateways
                .remedy("The message is the load-balancer controller's own; see its quota, pools and log"),
            Self::AddressNotUsable | Self::UnsupportedAddress => Topic::Gateways
                .remedy("Ask in `spec.addresses` for an address that the load balancer can give, or for none"),
            Self::ReplacementPending => Topic::Gateways
                .remedy("Undo the change, or approve it with the annotation in the message, which interrupts traffic"),
            Self::NameCollision => Topic::Gateways.remedy("Delete the object that has the name, or rename the Gateway"),
            Self::ProvisioningFailed | Self::PodsRefused => {
                Topic::Gateways.remedy("Lift the quota or admission rule that the message names")
            }
            Self::HostAccessForbidden => {
                Topic::Gateways.remedy("Label the namespace `pod-security.kubernetes.io/enforce=privileged`")
            }
            Self::HostPortConflict => {
                Topic::Gateways.remedy("Give the two Gateways other ports, or other Nodes with `proxy.nodeSelector`")
            }
            Self::NoNodeAddress => {
                Topic::Gateways.remedy("Widen `addresses.nodeSelector` or `addresses.nodeAddressTypes`")
            }
            Self::NodePortNeeded => Topic::Gateways
                .remedy("Put the node port into the URL, or use `proxy.hostAccess` for the listener's own port"),
            Self::ProxiesNotReady | Self::NoResources => Topic::Gateways.remedy(
                "See the message, and `kubectl describe` for the Gateway's Pods. A proxy is ready once it has \
                 reached the control plane",
            ),
            Self::ProxyOutOfSync => Topic::Gateways
                .remedy("See that the control plane runs, and that no NetworkPolicy keeps the Pod from its port 18000"),
            Self::ProxyRejected => Topic::Gateways.remedy(
                "Undo the latest change to the part that is named. The proxy keeps the part's previous version; a \
                 new exact hostname answers 500",
            ),
            Self::ExtensionFailed => {
                Topic::Gateways.remedy("Bring the extension server back, or remove it from the ControlPlane")
            }
            Self::NoListener => Topic::Listeners
                .remedy("Add a listener for this protocol, port and hostname to a Gateway, or correct the URL"),
            Self::ListenersNotValid | Self::ListenersNotResolved | Self::ServiceNotFound => {
                Topic::Listeners.remedy("Mend the listeners; each has its own condition")
            }
            Self::HostnameConflict | Self::ProtocolConflict => {
                Topic::Listeners.remedy("Give the listeners different ports or hostnames")
            }
            Self::PortUnavailable => Topic::Listeners.remedy("Choose another port"),
            Self::UnsupportedProtocol => {
                Topic::Listeners.remedy("Use a protocol that the message allows, on the listener or the Service's port")
            }
            Self::PortNotAllowed => Topic::Listeners.remedy(
                "Use a port and protocol that the message lists, or have them added to `listenerSets.allowedPorts` \
                 in the GatewayParameters",
            ),
            Self::InvalidListenerFilterOrder => Topic::Listeners
                .remedy("Give the listener one `ExternalAuth` filter, and put further checks in a SecurityPolicy"),
            Self::InvalidRouteKinds => {
                Topic::Listeners.remedy("List in `allowedRoutes.kinds` only kinds that suit the protocol")
            }
            Self::NotAllowed | Self::ParentNotAccepted => Topic::Listeners
                .remedy("Mend the Gateway, and let its `spec.allowedListeners` admit the ListenerSet's namespace"),
            Self::InvalidCertificateRef | Self::InvalidClientCertificateRef => Topic::Listeners.remedy(
                "Create the Secret with `tls.crt` and a `tls.key` that fits it. With cert-manager, see the \
                 Certificate's status",
            ),
            Self::InvalidCACertificateRef | Self::InvalidCACertificateKind | Self::NoValidCACertificate => {
                Topic::Listeners.remedy("Name a ConfigMap that has the authorities in `ca.crt`")
            }
            Self::CertificateExpired | Self::CertificateExpiresSoon => Topic::Listeners
                .remedy("Renew the Secret, which applies at once. With cert-manager, see the Certificate's status"),
            Self::CertificateNameMismatch => Topic::Listeners
                .remedy("Use a certificate that lists this name. Its wildcard stands for one label only"),
            Self::Misdirected => Topic::Listeners.remedy("Send the same name in TLS and in the Host header"),
            Self::PathParameters => Topic::Listeners.remedy(
                "If the backend is a servlet container, set `paths.parameters` in the listener's ClientPolicy to \
                 `Reject` or `Redirect`",
            ),
            Self::RefusedByClientPolicy => {
                Topic::Listeners.remedy("Change the request, or `paths` or `headers` in the listener's ClientPolicy")
            }
            Self::NoRule => Topic::Routes
                .remedy("Attach a route with this hostname and a rule that matches, or correct the request"),
            Self::RuleShadowed => {
                Topic::Routes.remedy("Remove one of the two, or make their matches or hostnames differ")
            }
            Self::ParentNotFound | Self::NoMatchingParent => {
                Topic::Routes.remedy("Correct `name`, `namespace`, `sectionName` or `port` in the route's `parentRefs`")
            }
            Self::NotAllowedByListeners => {
                Topic::Routes.remedy("Let the listener's `allowedRoutes` admit the route's namespace and kind")
            }
            Self::HostnameReserved => Topic::Routes.remedy(
                "Use another hostname, or have the namespace added to `hostnames.reserved` in the Gateway's or its \
                 class's GatewayParameters",
            ),
            Self::HostnameTaken => Topic::Routes.remedy(
                "Use another hostname. The Gateway's administrator sees the holder with `kubectl get \
                 hostnameclaims`, and can hand the name over with `hostnames.reserved`",
            ),
            Self::HostnameNotAllowed => Topic::Routes.remedy(
                "Use a hostname that the message allows, or ask the Gateway's administrator to reserve this one for \
                 your namespace",
            ),
            Self::HiddenByListener => Topic::Routes.remedy(
                "Attach the route to the listener whose hostname is closest to the route's. That may be in your own \
                 ListenerSet. If it is another team's, ask the Gateway's administrator for `hostnames.ownership: \
                 Exclusive`",
            ),
            Self::ListenerNotAccepted => {
                Topic::Routes.remedy("Mend the listener that the message names; its own status has the cause")
            }
            Self::SecurityPolicyRequired => Topic::Routes.remedy(
                "Create the SecurityPolicy, or correct its `targetRefs`. If the policy exists, its status may show \
                 that another overrides it. An optional `jwt` or an inherited `ipFilter` may not be enough",
            ),
            Self::ExternalTrafficPolicyCluster => Topic::Routes.remedy(
                "Set `service.externalTrafficPolicy: Local` or `loadBalancer.proxyProtocol` in the \
                 GatewayParameters, so that the filter sees clients' addresses",
            ),
            Self::NoMatchingListenerHostname => {
                Topic::Routes.remedy("Give the route a hostname that the listener's covers")
            }
            Self::RefNotPermitted => Topic::Routes
                .remedy("Create a ReferenceGrant in the target's namespace, from the referring kind and namespace"),
            Self::BackendNotFound => {
                Topic::Routes.remedy("Create the Service, or correct the name or port in `backendRefs`")
            }
            Self::NoBackend => Topic::Routes.remedy("Add a `backendRefs` entry with a weight above 0"),
            Self::NoEndpoints => Topic::Routes
                .remedy("See that the Service's selector and `targetPort` fit its Pods, and that they are ready"),
            Self::InvalidKind | Self::FilterNotFound => {
                Topic::Routes.remedy("Refer to an object that exists, of a kind that the message allows")
            }
            Self::UnsupportedValue | Self::IncompatibleFilters | Self::Invalid => {
                Topic::Routes.remedy("Correct the field that the message names")
            }
            Self::InvalidPolicy | Self::InvalidBackendTLS => {
                Topic::Routes.remedy("Mend the policy that the message names; its own status has the cause")
            }
            Self::InvalidReference => {
                Topic::Routes.remedy("Create or correct the Secret, ConfigMap or Service that the policy refers to")
            }
            Self::TargetNotFound => {
                Topic::Routes.remedy("Correct the policy's `targetRefs`, which are in its own namespace")
            }
            Self::Conflicted => Topic::Routes.remedy("Merge the policy into the one that the message names"),
            Self::NotApplicable => Topic::Routes.remedy("Attach the policy to HTTP listeners or routes"),
            Self::Disabled => Topic::Routes.remedy("Enable the feature in the ControlPlane's `spec.extensions`"),
            Self::RecordNotFound => Topic::Dns.remedy(
                "Give the listener this hostname, or set `dns.routeHostnames` or `dns.listenerSetHostnames` in the \
                 GatewayParameters. A name in `portico.dev/dns-exclude` gets no record",
            ),
            Self::UnmanagedDNS => Topic::Dns.remedy(
                "Create a DNSZone for the domain, or create the record by hand and list the name in \
                 `portico.dev/dns-exclude`",
            ),
            Self::NoAddress => Topic::Dns.remedy(
                "See the Gateway's `LoadBalancerReady` condition; its names are published once it has an address",
            ),
            Self::RecordNotWritten => {
                Topic::Dns.remedy("Lift what keeps the operator from writing DNSRecords in the namespace")
            }
            Self::ZoneNotDelegated => Topic::Dns.remedy(
                "Add the zone's NS records to its parent zone, or at the registrar. If the zone is internal, pass \
                 `--resolver`",
            ),
            Self::NameNotResolved | Self::NameLeadsElsewhere => Topic::Dns.remedy(
                "After a change, wait for caches to expire. Otherwise see that the domain is delegated to this \
                 zone, and run `portico plan`",
            ),
            Self::InvalidCredentials => Topic::Dns.remedy(
                "Correct the Secret of the zone's `credentialsSecretRef`, or the rights of the operator's cloud \
                 identity",
            ),
            Self::InvalidSettings | Self::InvalidRecord => {
                Topic::Dns.remedy("Correct the field that the message names")
            }
            Self::ProviderError => Topic::Dns.remedy(
                "The message is the provider's own, and Portico keeps trying. The DNSZone's status may say more",
            ),
            Self::DomainAlreadyInUse => {
                Topic::Dns.remedy("Remove the other record, or list the name in the DNSZone's `takeOver`")
            }
            Self::NamespaceNotAllowed => Topic::Dns.remedy("Let the DNSZone's `allowedNamespaces` admit the namespace"),
            Self::UnderForeignWildcard => {
                Topic::Dns.remedy("Choose another name, or set the DNSZone's `wildcardPolicy: Shared`")
            }
            Self::DryRun => Topic::Dns.remedy("Remove `dryRun` from the DNSZone once the planned changes look right"),
            Self::DanglingName => Topic::Dns.remedy(
                "Delete the name and its marker at the provider, before someone else gets the address. Then delete \
                 the ConfigMap, if the message names one",
            ),
            Self::NamesLeftBehind => Topic::Dns.remedy(
                "Create the DNSZone again, or look after the names by hand. `portico doctor` lists those that \
                 dangle",
            ),
            Self::OrphanedNames => {
                Topic::Dns.remedy("Restore their DNSRecords, or delete the names and their markers at the provider")
            }
            Self::Accepted
            | Self::Programmed
            | Self::ResolvedRefs
            | Self::NoConflicts
            | Self::SupportedVersion
            | Self::Ready
            | Self::Updated
            | Self::InUse
            | Self::Unused
            | Self::AuthorityCreated
            | Self::LoadBalancerProvisioned
            | Self::NodePort
            | Self::NodePortFallback
            | Self::ClusterIP
            | Self::HostAccess
            | Self::Advertised
            | Self::ConfigurationChanged
            | Self::OverlappingHostnames
            | Self::OverlappingCertificates
            | Self::LockedPolicy
            | Self::OlderPolicy
            | Self::MoreSpecificPolicy
            | Self::ProviderSuccess
            | Self::Delegated
            | Self::DriftRepaired
            | Self::OrphansFound
            | Self::NoFailedZones
            | Self::FailedZones
            | Self::UnknownZones
            | Self::AllListenersReady
            | Self::SomeListenersNotReady => return None,
        };
        Some(remedy)
    }
}
