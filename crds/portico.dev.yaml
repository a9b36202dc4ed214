---
apiVersion: apiextensions.k8s.io/v1
kind: CustomResourceDefinition
metadata:
  name: controlplanes.portico.dev
spec:
  group: portico.dev
  names:
    categories:
    - portico
    kind: ControlPlane
    plural: controlplanes
    singular: controlplane
  scope: Cluster
  versions:
  - additionalPrinterColumns:
    - jsonPath: .status.conditions[?(@.type=="Ready")].status
      name: Ready
      type: string
    - jsonPath: .status.conditions[?(@.type=="Ready")].reason
      name: Reason
      type: string
    - jsonPath: .status.activeRevision
      name: Revision
      type: string
    - jsonPath: .metadata.creationTimestamp
      name: Age
      type: date
    name: v1
    schema:
      openAPIV3Schema:
        description: >-
          The xDS control plane that an installation of Portico runs while it has a
          GatewayClass.
        properties:
          spec:
            description: The xDS control plane that an installation should run.
            properties:
              controllerName:
                default: portico.dev/gateway-controller
                description: The installation that this object belongs to.
                maxLength: 253
                minLength: 1
                type: string
                x-kubernetes-validations:
                - message: is immutable
                  rule: self == oldSelf
              nodeSelector:
                additionalProperties:
                  type: string
                description: Labels of the Nodes that may run the Pods.
                nullable: true
                type: object
              priorityClassName:
                description: The PriorityClass of the Pods.
                nullable: true
                type: string
              replicas:
                description: The number of Pods. The default is two, or one on a cluster with a single Node.
                format: int32
                maximum: 100.0
                minimum: 0.0
                nullable: true
                type: integer
              resources:
                description: Compute resources of each Pod.
                nullable: true
                properties:
                  limits:
                    additionalProperties:
                      pattern: ^([0-9]+(\.[0-9]*)?|\.[0-9]+)([KMGTPE]i|[numkMGTPE]|[eE][-+]?[0-9]+)?$
                      x-kubernetes-int-or-string: true
                    description: "The most that may be used, such as `memory: 1Gi`."
                    maxProperties: 16
                    type: object
                  requests:
                    additionalProperties:
                      pattern: ^([0-9]+(\.[0-9]*)?|\.[0-9]+)([KMGTPE]i|[numkMGTPE]|[eE][-+]?[0-9]+)?$
                      x-kubernetes-int-or-string: true
                    description: "What the scheduler reserves, such as `cpu: 100m`."
                    maxProperties: 16
                    type: object
                type: object
              tolerations:
                description: Taints that the Pods tolerate.
                items:
                  description: A taint that Pods put up with, as in a Pod's spec.
                  properties:
                    effect:
                      description: The taint's effect. Without one, every effect matches.
                      nullable: true
                      type: string
                    key:
                      description: The taint's key. Without one, every key matches.
                      nullable: true
                      type: string
                    operator:
                      description: "`Equal`, the default, compares `value`; `Exists` does not."
                      nullable: true
                      type: string
                    tolerationSeconds:
                      description: How long a Pod stays after a `NoExecute` taint appears. The default is for ever.
                      format: int64
                      nullable: true
                      type: integer
                    value:
                      description: The taint's value.
                      nullable: true
                      type: string
                  type: object
                nullable: true
                type: array
              version:
                description: >-
                  A tag of the operator's image repository. By default the control plane runs the
                  operator's own image.
                nullable: true
                pattern: ^[A-Za-z0-9_][A-Za-z0-9_.-]{0,127}$
                type: string
            type: object
          status:
            description: The state of a control plane.
            nullable: true
            properties:
              activeRevision:
                description: The ControlPlaneRevision that new Gateways are given to.
                nullable: true
                type: string
              conditions:
                default: []
                description: "`Ready` follows the active revision."
                items:
                  description: One aspect of an object's state.
                  properties:
                    lastTransitionTime:
                      description: When `status` last changed.
                      format: date-time
                      nullable: true
                      type: string
                    message:
                      default: ""
                      description: The cause, for people.
                      type: string
                    observedGeneration:
                      description: The `metadata.generation` that this condition describes.
                      format: int64
                      nullable: true
                      type: integer
                    reason:
                      default: ""
                      description: The cause, for programs.
                      type: string
                    status:
                      description: Whether it holds.
                      enum:
                      - "True"
                      - "False"
                      - Unknown
                      type: string
                    type:
                      description: The aspect that this condition is about.
                      type: string
                  required:
                  - status
                  - type
                  type: object
                type: array
                x-kubernetes-list-map-keys:
                - type
                x-kubernetes-list-type: map
            type: object
        required:
        - spec
        title: ControlPlane
        type: object
    served: true
    storage: true
    subresources:
      status: {}
---
apiVersion: apiextensions.k8s.io/v1
kind: CustomResourceDefinition
metadata:
  name: controlplanerevisions.portico.dev
spec:
  group: portico.dev
  names:
    categories:
    - portico
    kind: ControlPlaneRevision
    plural: controlplanerevisions
    singular: controlplanerevision
  scope: Cluster
  versions:
  - additionalPrinterColumns:
    - jsonPath: .status.conditions[?(@.type=="Ready")].status
      name: Ready
      type: string
    - jsonPath: .status.conditions[?(@.type=="Ready")].reason
      name: Reason
      type: string
    - jsonPath: .spec.image
      name: Image
      type: string
    - jsonPath: .metadata.creationTimestamp
      name: Age
      type: date
    name: v1
    schema:
      openAPIV3Schema:
        description: >-
          One running version of a ControlPlane. The operator writes it; edit the
          ControlPlane instead.
        properties:
          spec:
            description: One running version of a control plane.
            properties:
              controllerName:
                description: The installation that this object belongs to.
                maxLength: 253
                minLength: 1
                type: string
              image:
                description: The image that the Pods run.
                minLength: 1
                type: string
              nodeSelector:
                additionalProperties:
                  type: string
                description: Labels of the Nodes that may run the Pods.
                nullable: true
                type: object
              priorityClassName:
                description: The PriorityClass of the Pods.
                nullable: true
                type: string
              replicas:
                description: The number of Pods. The default is two, or one on a cluster with a single Node.
                format: int32
                maximum: 100.0
                minimum: 0.0
                nullable: true
                type: integer
              resources:
                description: Compute resources of each Pod.
                nullable: true
                properties:
                  limits:
                    additionalProperties:
                      pattern: ^([0-9]+(\.[0-9]*)?|\.[0-9]+)([KMGTPE]i|[numkMGTPE]|[eE][-+]?[0-9]+)?$
                      x-kubernetes-int-or-string: true
                    description: "The most that may be used, such as `memory: 1Gi`."
                    maxProperties: 16
                    type: object
                  requests:
                    additionalProperties:
                      pattern: ^([0-9]+(\.[0-9]*)?|\.[0-9]+)([KMGTPE]i|[numkMGTPE]|[eE][-+]?[0-9]+)?$
                      x-kubernetes-int-or-string: true
                    description: "What the scheduler reserves, such as `cpu: 100m`."
                    maxProperties: 16
                    type: object
                type: object
              tolerations:
                description: Taints that the Pods tolerate.
                items:
                  description: A taint that Pods put up with, as in a Pod's spec.
                  properties:
                    effect:
                      description: The taint's effect. Without one, every effect matches.
                      nullable: true
                      type: string
                    key:
                      description: The taint's key. Without one, every key matches.
                      nullable: true
                      type: string
                    operator:
                      description: "`Equal`, the default, compares `value`; `Exists` does not."
                      nullable: true
                      type: string
                    tolerationSeconds:
                      description: How long a Pod stays after a `NoExecute` taint appears. The default is for ever.
                      format: int64
                      nullable: true
                      type: integer
                    value:
                      description: The taint's value.
                      nullable: true
                      type: string
                  type: object
                nullable: true
                type: array
            required:
            - controllerName
            - image
            type: object
          status:
            description: The state of a revision.
            nullable: true
            properties:
              conditions:
                default: []
                description: "`Ready` is true once every Pod runs this spec and at least one of them serves."
                items:
                  description: One aspect of an object's state.
                  properties:
                    lastTransitionTime:
                      description: When `status` last changed.
                      format: date-time
                      nullable: true
                      type: string
                    message:
                      default: ""
                      description: The cause, for people.
                      type: string
                    observedGeneration:
                      description: The `metadata.generation` that this condition describes.
                      format: int64
                      nullable: true
                      type: integer
                    reason:
                      default: ""
                      description: The cause, for programs.
                      type: string
                    status:
                      description: Whether it holds.
                      enum:
                      - "True"
                      - "False"
                      - Unknown
                      type: string
                    type:
                      description: The aspect that this condition is about.
                      type: string
                  required:
                  - status
                  - type
                  type: object
                type: array
                x-kubernetes-list-map-keys:
                - type
                x-kubernetes-list-type: map
            type: object
        required:
        - spec
        title: ControlPlaneRevision
        type: object
    served: true
    storage: true
    subresources:
      status: {}
---
apiVersion: apiextensions.k8s.io/v1
kind: CustomResourceDefinition
metadata:
  name: gatewayparameters.portico.dev
spec:
  group: portico.dev
  names:
    categories:
    - portico
    kind: GatewayParameters
    plural: gatewayparameters
    singular: gatewayparameters
  scope: Namespaced
  versions:
  - additionalPrinterColumns:
    - jsonPath: .status.conditions[?(@.type=="Accepted")].status
      name: Accepted
      type: string
    - jsonPath: .metadata.creationTimestamp
      name: Age
      type: date
    name: v1
    schema:
      openAPIV3Schema:
        description: "Settings for proxies: the target of a GatewayClass's parametersRef or a Gateway's infrastructure.parametersRef."
        properties:
          spec:
            description: Settings for the Gateways of a class, or for one Gateway.
            properties:
              allowedOverrides:
                description: >-
                  What the Gateways of a class may decide for themselves. Only a class's
                  parameters may set this.
                nullable: true
                properties:
                  annotations:
                    description: Keys that a Gateway's `infrastructure.annotations` may hold. The default is all.
                    items:
                      type: string
                    maxItems: 64
                    nullable: true
                    type: array
                  fields:
                    description: |-
                      Fields that a Gateway's own parameters may set. The default is `proxy.replicas`, `proxy.autoscaling`,
                      `proxy.resources`, `proxy.drain`, `dns.*` and `service.type` (the `networking.istio.io/service-type` annotation).
                    items:
                      type: string
                    maxItems: 64
                    nullable: true
                    type: array
                  labels:
                    description: Keys that a Gateway's `infrastructure.labels` may hold. The default is all.
                    items:
                      type: string
                    maxItems: 64
                    nullable: true
                    type: array
                type: object
              dns:
                description: How hostnames are published.
                nullable: true
                properties:
                  deletionPolicy:
                    description: "`Retain` leaves a record in its zone when the hostname or the Gateway goes. The default is `Delete`."
                    enum:
                    - Delete
                    - Retain
                    - null
                    nullable: true
                    type: string
                  listenerSetHostnames:
                    description: >-
                      Also publishes the hostnames of attached ListenerSets, with the rights of the
                      Gateway's namespace.
                    nullable: true
                    type: boolean
                  managementPolicy:
                    description: "`Unmanaged` leaves the records to you. The default is `Managed`."
                    enum:
                    - Managed
                    - Unmanaged
                    - null
                    nullable: true
                    type: string
                  routeHostnames:
                    description: >-
                      Also publishes the hostnames of attached routes, with the rights of the
                      Gateway's namespace.
                    nullable: true
                    type: boolean
                  ttl:
                    description: The records' TTL in seconds. The default is 30.
                    format: int32
                    maximum: 604800.0
                    minimum: 1.0
                    nullable: true
                    type: integer
                  visibility:
                    description: |-
                      Which zones get the hostnames. The default is `Public`, or `Private` for a Gateway whose infrastructure
                      annotations ask a cloud for an internal load balancer.
                    enum:
                    - Public
                    - Private
                    - PublicAndPrivate
                    - null
                    nullable: true
                    type: string
                type: object
              proxy:
                description: The Envoy Pods.
                nullable: true
                properties:
                  autoscaling:
                    description: Scaling by CPU use. This is the default.
                    nullable: true
                    properties:
                      maxReplicas:
                        description: The most Pods. The default is ten, or `minReplicas` if that is more.
                        format: int32
                        maximum: 1000.0
                        minimum: 1.0
                        nullable: true
                        type: integer
                      minReplicas:
                        description: The fewest Pods. The default is two, or one on a cluster with a single Node.
                        format: int32
                        maximum: 1000.0
                        minimum: 1.0
                        nullable: true
                        type: integer
                      targetCPUUtilization:
                        description: The mean CPU use to aim for, in percent of the request. The default is 80.
                        format: int32
                        maximum: 10000.0
                        minimum: 1.0
                        nullable: true
                        type: integer
                    type: object
                  drain:
                    description: How a terminating Pod lets go of its traffic.
                    nullable: true
                    properties:
                      delaySeconds:
                        description: >-
                          How long the Pod goes on accepting connections while it fails its health check.
                          The default is 15.
                        format: int32
                        maximum: 3600.0
                        minimum: 0.0
                        nullable: true
                        type: integer
                      timeoutSeconds:
                        description: >-
                          How long after that it waits for open requests and TCP connections to end. The
                          default is 60.
                        format: int32
                        maximum: 86400.0
                        minimum: 0.0
                        nullable: true
                        type: integer
                    type: object
                  replicas:
                    description: A fixed number of Pods, with no autoscaler.
                    format: int32
                    maximum: 1000.0
                    minimum: 0.0
                    nullable: true
                    type: integer
                  resources:
                    description: >-
                      Compute resources of the Envoy container. The default requests 100m of CPU and
                      128Mi of memory.
                    nullable: true
                    properties:
                      limits:
                        additionalProperties:
                          pattern: ^([0-9]+(\.[0-9]*)?|\.[0-9]+)([KMGTPE]i|[numkMGTPE]|[eE][-+]?[0-9]+)?$
                          x-kubernetes-int-or-string: true
                        description: "The most that may be used, such as `memory: 1Gi`."
                        maxProperties: 16
                        type: object
                      requests:
                        additionalProperties:
                          pattern: ^([0-9]+(\.[0-9]*)?|\.[0-9]+)([KMGTPE]i|[numkMGTPE]|[eE][-+]?[0-9]+)?$
                          x-kubernetes-int-or-string: true
                        description: "What the scheduler reserves, such as `cpu: 100m`."
                        maxProperties: 16
                        type: object
                    type: object
                type: object
                x-kubernetes-validations:
                - message: set replicas or autoscaling, not both
                  rule: "!(has(self.replicas) && has(self.autoscaling))"
            type: object
          status:
            description: The state of a set of parameters.
            nullable: true
            properties:
              conditions:
                default: []
                description: "`Accepted` says whether the values are valid in themselves. A class may still forbid a Gateway to use them."
                items:
                  description: One aspect of an object's state.
                  properties:
                    lastTransitionTime:
                      description: When `status` last changed.
                      format: date-time
                      nullable: true
                      type: string
                    message:
                      default: ""
                      description: The cause, for people.
                      type: string
                    observedGeneration:
                      description: The `metadata.generation` that this condition describes.
                      format: int64
                      nullable: true
                      type: integer
                    reason:
                      default: ""
                      description: The cause, for programs.
                      type: string
                    status:
                      description: Whether it holds.
                      enum:
                      - "True"
                      - "False"
                      - Unknown
                      type: string
                    type:
                      description: The aspect that this condition is about.
                      type: string
                  required:
                  - status
                  - type
                  type: object
                type: array
                x-kubernetes-list-map-keys:
                - type
                x-kubernetes-list-type: map
            type: object
        required:
        - spec
        title: GatewayParameters
        type: object
    served: true
    storage: true
    subresources:
      status: {}
---
apiVersion: apiextensions.k8s.io/v1
kind: CustomResourceDefinition
metadata:
  name: dnszones.portico.dev
spec:
  group: portico.dev
  names:
    categories:
    - portico
    kind: DNSZone
    plural: dnszones
    singular: dnszone
  scope: Cluster
  versions:
  - additionalPrinterColumns:
    - jsonPath: .spec.domain
      name: Domain
      type: string
    - jsonPath: .spec.visibility
      name: Visibility
      type: string
    - jsonPath: .status.conditions[?(@.type=="Ready")].status
      name: Ready
      type: string
    - jsonPath: .status.conditions[?(@.type=="Ready")].reason
      name: Reason
      type: string
    - jsonPath: .status.orphanCount
      name: Orphans
      type: integer
    - jsonPath: .metadata.creationTimestamp
      name: Age
      type: date
    name: v1
    schema:
      openAPIV3Schema:
        description: "A zone that Portico may write: where it is, how to get in, and who may publish there."
        properties:
          spec:
            description: A zone that Portico may write.
            properties:
              allowedNamespaces:
                description: The namespaces that may publish here.
                properties:
                  from:
                    description: "`All` namespaces, or those that `selector` matches."
                    enum:
                    - All
                    - Selector
                    type: string
                  selector:
                    description: Labels of Namespaces. Use `kubernetes.io/metadata.name` to name them.
                    nullable: true
                    properties:
                      matchExpressions:
                        description: >-
                          matchExpressions is a list of label selector requirements. The requirements are
                          ANDed.
                        items:
                          description: >-
                            A label selector requirement is a selector that contains values, a key, and an
                            operator that relates the key and values.
                          properties:
                            key:
                              description: key is the label key that the selector applies to.
                              type: string
                            operator:
                              description: >-
                                operator represents a key's relationship to a set of values. Valid operators
                                are In, NotIn, Exists and DoesNotExist.
                              type: string
                            values:
                              description: >-
                                values is an array of string values. If the operator is In or NotIn, the values
                                array must be non-empty. If the operator is Exists or DoesNotExist, the values
                                array must be empty. This array is replaced during a strategic merge patch.
                              items:
                                type: string
                              type: array
                          required:
                          - key
                          - operator
                          type: object
                        type: array
                      matchLabels:
                        additionalProperties:
                          type: string
                        description: >-
                          matchLabels is a map of {key,value} pairs. A single {key,value} in the
                          matchLabels map is equivalent to an element of matchExpressions, whose key field is
                          "key", the operator is "In", and the values array contains only "value". The
                          requirements are ANDed.
                        type: object
                    type: object
                required:
                - from
                type: object
                x-kubernetes-validations:
                - message: set selector when, and only when, from is Selector
                  rule: (self.from == 'Selector') == has(self.selector)
              controllerName:
                default: portico.dev/gateway-controller
                description: The installation that this object belongs to.
                maxLength: 253
                minLength: 1
                type: string
                x-kubernetes-validations:
                - message: is immutable
                  rule: self == oldSelf
              credentialsSecretRef:
                description: >-
                  The Secret with the provider's credentials. Without it, a cloud provider uses
                  the operator Pod's identity.
                nullable: true
                properties:
                  name:
                    description: The Secret's name.
                    maxLength: 253
                    minLength: 1
                    type: string
                  namespace:
                    description: Its namespace. The default is the operator's.
                    maxLength: 63
                    minLength: 1
                    nullable: true
                    type: string
                required:
                - name
                type: object
              deletionPolicy:
                default: Delete
                description: With `Retain`, records stay in the zone when their DNSRecords are deleted.
                enum:
                - Delete
                - Retain
                type: string
              domain:
                description: The zone's apex.
                maxLength: 211
                pattern: ^([A-Za-z0-9_-]{1,63}\.)*[A-Za-z0-9_-]{1,63}\.?$
                type: string
                x-kubernetes-validations:
                - message: is immutable
                  rule: self == oldSelf
              driftCheckSeconds:
                default: 60
                description: How often the zone is read to find and repair drift.
                format: int32
                maximum: 86400.0
                minimum: 1.0
                type: integer
              dryRun:
                default: false
                description: Reports in status what would change, and writes nothing.
                type: boolean
              http:
                description: How to reach a cloud provider's API.
                nullable: true
                properties:
                  caBundle:
                    description: PEM certificates to trust besides the system's.
                    maxLength: 524288
                    nullable: true
                    type: string
                  proxy:
                    description: >-
                      The URL of an HTTP proxy. By default the operator's `HTTPS_PROXY` and
                      `NO_PROXY` apply.
                    maxLength: 2048
                    nullable: true
                    type: string
                type: object
              ownerID:
                description: |-
                  Who Portico's ownership markers say they belong to. The default is unique to this cluster and controller name.
                  Set it to the old `status.ownerID` when restoring into another cluster.
                nullable: true
                pattern: ^[A-Za-z0-9._-]{1,63}$
                type: string
              provider:
                description: The service that hosts the zone. Set exactly one.
                maxProperties: 1
                minProperties: 1
                properties:
                  azure:
                    description: Azure DNS, public or private.
                    nullable: true
                    properties:
                      cloud:
                        default: AzurePublicCloud
                        description: The cloud that the subscription is in.
                        enum:
                        - AzurePublicCloud
                        - AzureUSGovernmentCloud
                        - AzureChinaCloud
                        type: string
                      endpoint:
                        description: Overrides the URL of Resource Manager.
                        maxLength: 2048
                        nullable: true
                        pattern: ^https?://
                        type: string
                      tokenEndpoint:
                        description: Overrides the URL of Entra ID. It must be HTTPS.
                        maxLength: 2048
                        nullable: true
                        pattern: ^https?://
                        type: string
                      zoneID:
                        description: The zone's whole resource ID.
                        minLength: 1
                        type: string
                    required:
                    - zoneID
                    type: object
                  builtIn:
                    description: Portico's own name server, to which you delegate the zone.
                    nullable: true
                    properties:
                      addresses:
                        description: >-
                          The IP addresses at which resolvers reach the servers. The default is those of
                          the Service.
                        items:
                          maxLength: 45
                          type: string
                        maxItems: 16
                        minItems: 1
                        nullable: true
                        type: array
                      nameServers:
                        description: |-
                          The names in the zone's NS records. Those inside the zone get the servers' addresses. The default is `ns` in
                          front of the domain.
                        items:
                          maxLength: 254
                          pattern: ^([A-Za-z0-9_-]{1,63}\.)*[A-Za-z0-9_-]{1,63}\.?$
                          type: string
                        maxItems: 8
                        minItems: 1
                        nullable: true
                        type: array
                      replicas:
                        description: The number of servers. The default is two.
                        format: int32
                        maximum: 100.0
                        minimum: 1.0
                        nullable: true
                        type: integer
                      service:
                        default:
                          type: LoadBalancer
                        description: The Service in front of them.
                        properties:
                          annotations:
                            additionalProperties:
                              type: string
                            description: Its annotations, for instance to ask for a fixed address.
                            nullable: true
                            type: object
                          externalIPs:
                            description: "Its `externalIPs`: addresses of Nodes on which to answer at port 53, where there is no load balancer."
                            items:
                              maxLength: 45
                              type: string
                            maxItems: 16
                            nullable: true
                            type: array
                          loadBalancerClass:
                            description: Its `loadBalancerClass`.
                            nullable: true
                            type: string
                          type:
                            default: LoadBalancer
                            description: The Service's type.
                            enum:
                            - LoadBalancer
                            - NodePort
                            - ClusterIP
                            type: string
                        type: object
                    type: object
                  externalDNS:
                    description: A DNSEndpoint object, for external-dns to publish.
                    nullable: true
                    properties:
                      annotations:
                        additionalProperties:
                          type: string
                        description: Its annotations, for `--annotation-filter`.
                        nullable: true
                        type: object
                      labels:
                        additionalProperties:
                          type: string
                        description: Labels of the DNSEndpoint, for external-dns's `--label-filter`.
                        nullable: true
                        type: object
                    type: object
                  google:
                    description: Google Cloud DNS.
                    nullable: true
                    properties:
                      endpoint:
                        description: Overrides the URL of the Cloud DNS API.
                        maxLength: 2048
                        nullable: true
                        pattern: ^https?://
                        type: string
                      managedZone:
                        description: The managed zone's name, or `projects/P/managedZones/Z`.
                        minLength: 1
                        type: string
                      metadataServer:
                        default: false
                        description: Takes tokens from GKE's metadata server when the zone names no Secret.
                        type: boolean
                      project:
                        description: The project. The default is that of the service-account key.
                        nullable: true
                        type: string
                      tokenEndpoint:
                        description: Overrides the whole URL that issues tokens.
                        maxLength: 2048
                        nullable: true
                        pattern: ^https?://
                        type: string
                    required:
                    - managedZone
                    type: object
                  ibm:
                    description: IBM Cloud Internet Services or DNS Services.
                    nullable: true
                    properties:
                      endpoint:
                        description: Overrides the URL of the service's API.
                        maxLength: 2048
                        nullable: true
                        pattern: ^https?://
                        type: string
                      instanceCRN:
                        description: The CRN of a CIS (`internet-svcs`) or DNS Services (`dns-svcs`) instance.
                        minLength: 1
                        type: string
                      tokenEndpoint:
                        description: Overrides the URL of IAM.
                        maxLength: 2048
                        nullable: true
                        pattern: ^https?://
                        type: string
                      trustedProfileID:
                        description: >-
                          The trusted profile that the Pod's token is exchanged for, when the zone names
                          no Secret.
                        nullable: true
                        type: string
                      zoneID:
                        description: The zone's ID in that instance.
                        minLength: 1
                        type: string
                    required:
                    - instanceCRN
                    - zoneID
                    type: object
                  rfc2136:
                    description: A name server that takes dynamic updates and zone transfers signed with TSIG.
                    nullable: true
                    properties:
                      algorithm:
                        default: hmac-sha256
                        description: The TSIG key's algorithm.
                        enum:
                        - hmac-sha256
                        - hmac-sha384
                        - hmac-sha512
                        type: string
                      keyName:
                        description: The TSIG key's name. Its Base64 secret is the key `secret` of the zone's Secret.
                        maxLength: 254
                        minLength: 1
                        type: string
                      server:
                        description: "The primary name server: a host or an address, and a port unless it is 53."
                        maxLength: 260
                        minLength: 1
                        type: string
                    required:
                    - keyName
                    - server
                    type: object
                  route53:
                    description: Amazon Route 53.
                    nullable: true
                    properties:
                      assumeRoleARN:
                        description: A role to assume for every call, for a zone in another account.
                        nullable: true
                        type: string
                      endpoint:
                        description: Overrides the URL of the Route 53 API.
                        maxLength: 2048
                        nullable: true
                        pattern: ^https?://
                        type: string
                      externalID:
                        description: The external ID that the role demands.
                        nullable: true
                        type: string
                      hostedZoneID:
                        description: >-
                          The hosted zone. By default, the one that has the domain, the visibility and
                          all of `tags`.
                        nullable: true
                        type: string
                      region:
                        description: Picks the partition and the STS endpoint. The default is `us-east-1`.
                        nullable: true
                        type: string
                      stsEndpoint:
                        description: Overrides the URL of STS.
                        maxLength: 2048
                        nullable: true
                        pattern: ^https?://
                        type: string
                      tags:
                        additionalProperties:
                          type: string
                        description: Tags that tell the hosted zone from others of the same name.
                        nullable: true
                        type: object
                    type: object
                type: object
              subdomains:
                description: >-
                  Confines Portico to these fully qualified names and what lies below them. By
                  default it may use the whole zone.
                items:
                  maxLength: 254
                  pattern: ^([A-Za-z0-9_-]{1,63}\.)*[A-Za-z0-9_-]{1,63}\.?$
                  type: string
                maxItems: 64
                minItems: 1
                nullable: true
                type: array
              takeOver:
                description: >-
                  Names whose present A, AAAA and CNAME records Portico may replace, although it
                  does not own them.
                items:
                  properties:
                    name:
                      description: The fully qualified name. A wildcard stands for the wildcard record alone.
                      maxLength: 254
                      pattern: ^(\*\.)?([A-Za-z0-9_-]{1,63}\.)*[A-Za-z0-9_-]{1,63}\.?$
                      type: string
                    namespace:
                      description: The namespace that gets it.
                      maxLength: 63
                      minLength: 1
                      type: string
                  required:
                  - name
                  - namespace
                  type: object
                maxItems: 1000
                nullable: true
                type: array
                x-kubernetes-list-map-keys:
                - name
                x-kubernetes-list-type: map
              visibility:
                default: Public
                description: The zone gets only the DNSRecords of the same visibility.
                enum:
                - Public
                - Private
                type: string
                x-kubernetes-validations:
                - message: is immutable
                  rule: self == oldSelf
              wildcardPolicy:
                default: Exclusive
                description: >-
                  With `Exclusive`, a namespace cannot publish a name for which a wildcard
                  answers that is not its own.
                enum:
                - Exclusive
                - Shared
                type: string
            required:
            - allowedNamespaces
            - domain
            - provider
            type: object
          status:
            description: The state of a zone.
            nullable: true
            properties:
              conditions:
                default: []
                description: "`Ready` is true while the provider answers and accepts the credentials."
                items:
                  description: One aspect of an object's state.
                  properties:
                    lastTransitionTime:
                      description: When `status` last changed.
                      format: date-time
                      nullable: true
                      type: string
                    message:
                      default: ""
                      description: The cause, for people.
                      type: string
                    observedGeneration:
                      description: The `metadata.generation` that this condition describes.
                      format: int64
                      nullable: true
                      type: integer
                    reason:
                      default: ""
                      description: The cause, for programs.
                      type: string
                    status:
                      description: Whether it holds.
                      enum:
                      - "True"
                      - "False"
                      - Unknown
                      type: string
                    type:
                      description: The aspect that this condition is about.
                      type: string
                  required:
                  - status
                  - type
                  type: object
                type: array
                x-kubernetes-list-map-keys:
                - type
                x-kubernetes-list-type: map
              delegation:
                default: []
                description: For a built-in zone, the records to create in the parent zone.
                items:
                  type: string
                type: array
              orphanCount:
                default: 0
                description: >-
                  How many names carry this installation's marker although no DNSRecord asks for
                  them.
                format: int32
                type: integer
              orphans:
                default: []
                description: The first 50 of those names.
                items:
                  type: string
                type: array
              ownerID:
                description: The owner ID in use. Keep it with your backups.
                nullable: true
                type: string
              plannedChanges:
                default: []
                description: In a dry run, the first 50 changes that would be made.
                items:
                  type: string
                type: array
              unconfirmedChange:
                description: >-
                  The provider's ID of the last change that it has not confirmed yet. An operator
                  that restarts goes on waiting.
                nullable: true
                type: string
            type: object
        required:
        - spec
        title: DNSZone
        type: object
    served: true
    storage: true
    subresources:
      status: {}
---
apiVersion: apiextensions.k8s.io/v1
kind: CustomResourceDefinition
metadata:
  name: dnsrecords.portico.dev
spec:
  group: portico.dev
  names:
    categories:
    - portico
    kind: DNSRecord
    plural: dnsrecords
    singular: dnsrecord
  scope: Namespaced
  versions:
  - additionalPrinterColumns:
    - jsonPath: .spec.dnsName
      name: DNS name
      type: string
    - jsonPath: .spec.recordType
      name: Type
      type: string
    - jsonPath: .spec.targets
      name: Targets
      type: string
    - jsonPath: .spec.visibility
      name: Visibility
      priority: 1
      type: string
    - jsonPath: .status.conditions[?(@.type=="Published")].status
      name: Published
      type: string
    - jsonPath: .status.conditions[?(@.type=="Published")].reason
      name: Reason
      type: string
    - jsonPath: .metadata.creationTimestamp
      name: Age
      type: date
    name: v1
    schema:
      openAPIV3Schema:
        description: >-
          A name to publish in the DNSZones that cover it. The operator makes one for
          each hostname of a Gateway.
        properties:
          spec:
            description: One name, record type and visibility.
            properties:
              controllerName:
                default: portico.dev/gateway-controller
                description: The installation that this object belongs to.
                maxLength: 253
                minLength: 1
                type: string
                x-kubernetes-validations:
                - message: is immutable
                  rule: self == oldSelf
              deletionPolicy:
                description: |-
                  With `Retain`, deleting this object leaves the record in its zones. It also frees an object whose deletion waits
                  for a provider. The default is `Delete`.
                enum:
                - Delete
                - Retain
                - null
                nullable: true
                type: string
              dnsManagementPolicy:
                default: Managed
                description: "`Unmanaged` leaves the record, and whatever was published for it, to you."
                enum:
                - Managed
                - Unmanaged
                type: string
              dnsName:
                description: The name, with or without its final dot. It may start with `*.`.
                maxLength: 254
                pattern: ^(\*\.)?([A-Za-z0-9_-]{1,63}\.)*[A-Za-z0-9_-]{1,63}\.?$
                type: string
                x-kubernetes-validations:
                - message: is immutable
                  rule: self == oldSelf
              recordTTL:
                default: 30
                description: >-
                  The TTL in seconds; 0 means 30. A provider may round it to a value that it
                  supports.
                format: int64
                maximum: 2147483647.0
                minimum: 0.0
                type: integer
              recordType:
                description: The type. A provider may store a CNAME as an alias record.
                enum:
                - A
                - AAAA
                - CNAME
                type: string
              targets:
                description: The addresses of an A or AAAA record, or the one name that a CNAME points at.
                items:
                  maxLength: 254
                  minLength: 1
                  type: string
                maxItems: 16
                minItems: 1
                type: array
              visibility:
                default: Public
                description: Whether the record goes to public zones or to private ones.
                enum:
                - Public
                - Private
                type: string
                x-kubernetes-validations:
                - message: is immutable
                  rule: self == oldSelf
            required:
            - dnsName
            - recordType
            - targets
            type: object
            x-kubernetes-validations:
            - message: a CNAME has exactly one target
              rule: self.recordType != 'CNAME' || size(self.targets) == 1
          status:
            description: Where the record is published.
            nullable: true
            properties:
              conditions:
                default: []
                description: "`Published` is true when it is true in every zone."
                items:
                  description: One aspect of an object's state.
                  properties:
                    lastTransitionTime:
                      description: When `status` last changed.
                      format: date-time
                      nullable: true
                      type: string
                    message:
                      default: ""
                      description: The cause, for people.
                      type: string
                    observedGeneration:
                      description: The `metadata.generation` that this condition describes.
                      format: int64
                      nullable: true
                      type: integer
                    reason:
                      default: ""
                      description: The cause, for programs.
                      type: string
                    status:
                      description: Whether it holds.
                      enum:
                      - "True"
                      - "False"
                      - Unknown
                      type: string
                    type:
                      description: The aspect that this condition is about.
                      type: string
                  required:
                  - status
                  - type
                  type: object
                type: array
                x-kubernetes-list-map-keys:
                - type
                x-kubernetes-list-type: map
              observedGeneration:
                description: The `metadata.generation` that this status describes.
                format: int64
                nullable: true
                type: integer
              zones:
                default: []
                description: One entry for each zone that the record goes to.
                items:
                  properties:
                    conditions:
                      default: []
                      description: "`Published` is true once the zone's provider has confirmed the record."
                      items:
                        description: One aspect of an object's state.
                        properties:
                          lastTransitionTime:
                            description: When `status` last changed.
                            format: date-time
                            nullable: true
                            type: string
                          message:
                            default: ""
                            description: The cause, for people.
                            type: string
                          observedGeneration:
                            description: The `metadata.generation` that this condition describes.
                            format: int64
                            nullable: true
                            type: integer
                          reason:
                            default: ""
                            description: The cause, for programs.
                            type: string
                          status:
                            description: Whether it holds.
                            enum:
                            - "True"
                            - "False"
                            - Unknown
                            type: string
                          type:
                            description: The aspect that this condition is about.
                            type: string
                        required:
                        - status
                        - type
                        type: object
                      type: array
                      x-kubernetes-list-map-keys:
                      - type
                      x-kubernetes-list-type: map
                    dnsZone:
                      description: The zone.
                      properties:
                        id:
                          description: The DNSZone's name.
                          type: string
                      required:
                      - id
                      type: object
                  required:
                  - dnsZone
                  type: object
                type: array
            type: object
        required:
        - spec
        title: DNSRecord
        type: object
    served: true
    storage: true
    subresources:
      status: {}
