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
    - jsonPath: .status.conditions[?(@.type=="Updated")].reason
      name: Update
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
              extensions:
                description: Ways to change what Portico gives the proxies. All are off by default.
                nullable: true
                properties:
                  patchPolicies:
                    default: false
                    description: >-
                      Whether EnvoyPatchPolicies have effect. Whoever may write one then controls the
                      proxies of its namespace.
                    type: boolean
                  routeExtensions:
                    default: false
                    description: Whether policies may run Lua, Wasm and external processors on their routes.
                    type: boolean
                  server:
                    description: A gRPC server that may change every Gateway's configuration.
                    nullable: true
                    properties:
                      caBundle:
                        description: The authorities of the server's certificate, as PEM. An `https` URL needs them.
                        maxLength: 65536
                        nullable: true
                        type: string
                      failureMode:
                        description: |-
                          While calls fail, `Closed` holds back a Gateway's changes, and `Open` serves them without the extension. The
                          default is `Closed`.
                        enum:
                        - Closed
                        - Open
                        - null
                        nullable: true
                        type: string
                      hooks:
                        description: The hooks to call.
                        items:
                          enum:
                          - Route
                          - VirtualHost
                          - Listener
                          - Translation
                          type: string
                        maxItems: 4
                        minItems: 1
                        type: array
                      kinds:
                        description: >-
                          Namespaced kinds that routes may name in `ExtensionRef` filters. The `Route`
                          hook is given those objects.
                        items:
                          properties:
                            group:
                              description: The API group, which has a dot in it.
                              maxLength: 253
                              pattern: ^[a-z0-9-]+(\.[a-z0-9-]+)+$
                              type: string
                            kind:
                              description: The kind.
                              pattern: ^[A-Za-z0-9]{1,63}$
                              type: string
                            plural:
                              description: The name of its resource, such as `greetings`.
                              pattern: ^[a-z0-9-]{1,63}$
                              type: string
                            version:
                              description: The version to read.
                              pattern: ^[a-z0-9]{1,63}$
                              type: string
                          required:
                          - group
                          - kind
                          - plural
                          - version
                          type: object
                        maxItems: 16
                        type: array
                      timeoutMilliseconds:
                        description: How long each call may take. The default is 1000.
                        format: uint32
                        maximum: 30000.0
                        minimum: 1.0
                        nullable: true
                        type: integer
                      url:
                        description: "`http://HOST:PORT` or `https://HOST:PORT`."
                        maxLength: 512
                        pattern: ^https?://([A-Za-z0-9.-]+|\[[0-9A-Fa-f:]+\])(:[0-9]{1,5})?$
                        type: string
                    required:
                    - hooks
                    - url
                    type: object
                    x-kubernetes-validations:
                    - message: caBundle and an https url go together
                      rule: self.url.startsWith('https:') == has(self.caBundle)
                    - message: kinds need the Route hook
                      rule: "!has(self.kinds) || size(self.kinds) == 0 || 'Route' in self.hooks"
                type: object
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
              rateLimit:
                description: The service behind global rate limits. It runs while a TrafficPolicy has one.
                nullable: true
                properties:
                  redis:
                    description: Counts in Redis or Valkey. By default one Pod counts in its memory.
                    nullable: true
                    properties:
                      replicas:
                        description: >-
                          The number of Pods of the rate limit service. The default is two, or one on a
                          cluster with a single Node.
                        format: int32
                        maximum: 100.0
                        minimum: 1.0
                        nullable: true
                        type: integer
                      secretName:
                        description: |-
                          A Secret in Portico's namespace. Its key `url` holds `redis://[USER:PASSWORD@]HOST[:PORT][/DATABASE]`, or the
                          same with `rediss://` for TLS.
                        maxLength: 253
                        minLength: 1
                        type: string
                    required:
                    - secretName
                    type: object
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
                type: object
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
              updateStrategy:
                description: How a new version replaces the running one.
                nullable: true
                properties:
                  maxConcurrentGateways:
                    description: How many Gateways move at once. The default is 3.
                    format: uint16
                    maximum: 1000.0
                    minimum: 1.0
                    nullable: true
                    type: integer
                  progressDeadlineSeconds:
                    description: >-
                      How long a Gateway's new Pods may take before the update halts. The default is
                      600.
                    format: int32
                    maximum: 86400.0
                    minimum: 1.0
                    nullable: true
                    type: integer
                  pruneAfterSeconds:
                    description: How long a revision stays after its last use. The default is 3600.
                    format: int32
                    minimum: 0.0
                    nullable: true
                    type: integer
                  rollbackTo:
                    description: >-
                      An existing ControlPlaneRevision to move to, whatever `version` says and the
                      operator runs.
                    maxLength: 63
                    minLength: 1
                    nullable: true
                    type: string
                  type:
                    description: |-
                      `InPlace`, the default, rolls the control plane and all proxies at once. `RevisionBased` starts a second
                      control plane, and moves Gateways to it a few at a time.
                    enum:
                    - InPlace
                    - RevisionBased
                    - null
                    nullable: true
                    type: string
                type: object
                x-kubernetes-validations:
                - message: rollbackTo needs the type RevisionBased
                  rule: "!has(self.rollbackTo) || (has(self.type) && self.type == 'RevisionBased')"
              version:
                description: >-
                  A tag of the operator's image repository. By default the control plane runs the
                  operator's own image.
                nullable: true
                pattern: ^[A-Za-z0-9_][A-Za-z0-9_.-]{0,127}$
                type: string
              watchedNamespaces:
                description: The namespaces whose Gateways, routes and backends count. The default is all.
                nullable: true
                properties:
                  names:
                    description: Namespaces by name.
                    items:
                      pattern: ^[a-z0-9]([-a-z0-9]{0,61}[a-z0-9])?$
                      type: string
                    maxItems: 1000
                    minItems: 1
                    nullable: true
                    type: array
                  selector:
                    description: Further namespaces, by their labels.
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
                type: object
                x-kubernetes-validations:
                - message: set names, selector or both
                  rule: has(self.names) || has(self.selector)
                - message: "selector.matchExpressions: the operator is In or NotIn with values, or Exists or DoesNotExist without"
                  rule: "!has(self.selector) || !has(self.selector.matchExpressions) || self.selector.matchExpressions.all(e, e.operator in (has(e.values) ? ['In', 'NotIn'] : ['Exists', 'DoesNotExist']))"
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
                description: "`Ready` follows the active revision. `Updated` is true once the target is ready and has all unpinned Gateways."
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
              targetRevision:
                description: >-
                  The revision that Gateways move to. It becomes the active one when they all
                  have.
                nullable: true
                type: string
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
    - jsonPath: .status.conditions[?(@.type=="InUse")].status
      name: In use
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
              envoyImage:
                description: The default image of its Gateways' proxies.
                nullable: true
                type: string
              extensions:
                description: Ways to change what Portico gives the proxies. All are off by default.
                nullable: true
                properties:
                  patchPolicies:
                    default: false
                    description: >-
                      Whether EnvoyPatchPolicies have effect. Whoever may write one then controls the
                      proxies of its namespace.
                    type: boolean
                  routeExtensions:
                    default: false
                    description: Whether policies may run Lua, Wasm and external processors on their routes.
                    type: boolean
                  server:
                    description: A gRPC server that may change every Gateway's configuration.
                    nullable: true
                    properties:
                      caBundle:
                        description: The authorities of the server's certificate, as PEM. An `https` URL needs them.
                        maxLength: 65536
                        nullable: true
                        type: string
                      failureMode:
                        description: |-
                          While calls fail, `Closed` holds back a Gateway's changes, and `Open` serves them without the extension. The
                          default is `Closed`.
                        enum:
                        - Closed
                        - Open
                        - null
                        nullable: true
                        type: string
                      hooks:
                        description: The hooks to call.
                        items:
                          enum:
                          - Route
                          - VirtualHost
                          - Listener
                          - Translation
                          type: string
                        maxItems: 4
                        minItems: 1
                        type: array
                      kinds:
                        description: >-
                          Namespaced kinds that routes may name in `ExtensionRef` filters. The `Route`
                          hook is given those objects.
                        items:
                          properties:
                            group:
                              description: The API group, which has a dot in it.
                              maxLength: 253
                              pattern: ^[a-z0-9-]+(\.[a-z0-9-]+)+$
                              type: string
                            kind:
                              description: The kind.
                              pattern: ^[A-Za-z0-9]{1,63}$
                              type: string
                            plural:
                              description: The name of its resource, such as `greetings`.
                              pattern: ^[a-z0-9-]{1,63}$
                              type: string
                            version:
                              description: The version to read.
                              pattern: ^[a-z0-9]{1,63}$
                              type: string
                          required:
                          - group
                          - kind
                          - plural
                          - version
                          type: object
                        maxItems: 16
                        type: array
                      timeoutMilliseconds:
                        description: How long each call may take. The default is 1000.
                        format: uint32
                        maximum: 30000.0
                        minimum: 1.0
                        nullable: true
                        type: integer
                      url:
                        description: "`http://HOST:PORT` or `https://HOST:PORT`."
                        maxLength: 512
                        pattern: ^https?://([A-Za-z0-9.-]+|\[[0-9A-Fa-f:]+\])(:[0-9]{1,5})?$
                        type: string
                    required:
                    - hooks
                    - url
                    type: object
                    x-kubernetes-validations:
                    - message: caBundle and an https url go together
                      rule: self.url.startsWith('https:') == has(self.caBundle)
                    - message: kinds need the Route hook
                      rule: "!has(self.kinds) || size(self.kinds) == 0 || 'Route' in self.hooks"
                type: object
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
                description: |-
                  `Ready` is true once every Pod runs this spec and at least one of them serves. `InUse` is false while
                  nothing needs the revision.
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
              addresses:
                description: The addresses in the Gateway's status, and so in DNS.
                nullable: true
                properties:
                  advertised:
                    description: >-
                      IP addresses or hostnames to show and publish instead, for a load balancer or
                      NAT outside the cluster.
                    items:
                      type: string
                    maxItems: 16
                    minItems: 1
                    nullable: true
                    type: array
                  nodeAddressTypes:
                    description: |-
                      Which of a Node's addresses to use: the first of these types that it has. The default is `ExternalIP`,
                      `InternalIP`, or only the latter if the scope is `Internal`.
                    items:
                      enum:
                      - ExternalIP
                      - InternalIP
                      - ExternalDNS
                      - InternalDNS
                      - Hostname
                      type: string
                    maxItems: 5
                    minItems: 1
                    nullable: true
                    type: array
                  nodeSelector:
                    additionalProperties:
                      type: string
                    description: Labels of the Nodes whose addresses may be used.
                    nullable: true
                    type: object
                type: object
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
                      Fields that a Gateway's own parameters may set, such as `proxy.replicas`. By default they may size, drain and
                      log their proxies and set `dns.*`, `hostnames.*`, `listenerSets.*` and `telemetry.*`, but not choose images, accounts, Nodes, host access or the load balancer.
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
                      Also publishes the hostnames of attached ListenerSets, with the same rights as
                      `routeHostnames`.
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
                    description: |-
                      Also publishes the hostnames of attached routes, with the rights of the Gateway's namespace, or with those of
                      each name's holder under `hostnames.ownership: Exclusive`.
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
                      Which zones get the hostnames. The default is `Public`, or `Private` for a Gateway whose
                      address is a cluster IP or that of an internal load balancer.
                    enum:
                    - Public
                    - Private
                    - PublicAndPrivate
                    - null
                    nullable: true
                    type: string
                type: object
              hostnames:
                description: Which namespaces may use which hostnames.
                nullable: true
                properties:
                  allowed:
                    description: |-
                      The only hostnames that other namespaces may use, besides those reserved for them. Each is an exact name or a
                      wildcard, in which `{namespace}` stands for the namespace that asks. If both the class and the Gateway have a
                      list, a hostname must be in both.
                    items:
                      maxLength: 253
                      type: string
                    maxItems: 64
                    nullable: true
                    type: array
                  ownership:
                    description: |-
                      With `Exclusive`, the first namespace to use a hostname holds it on every port. The default is `Shared`, under
                      which the routes of all namespaces are merged. A Gateway cannot undo its class's `Exclusive`.
                    enum:
                    - Shared
                    - Exclusive
                    - null
                    nullable: true
                    type: string
                  releaseAfterSeconds:
                    description: >-
                      How long a namespace keeps an exclusive hostname that it no longer uses. The
                      default is 3600.
                    format: int32
                    maximum: 31536000.0
                    minimum: 0.0
                    nullable: true
                    type: integer
                  reserved:
                    description: |-
                      Hostnames that only some namespaces may serve. The most specific entry decides. Those of the class and of the
                      Gateway both apply, and for one hostname the class's wins.
                    items:
                      properties:
                        hostname:
                          description: An exact name, or `*.` and a suffix for all names below that.
                          maxLength: 253
                          pattern: ^(\*\.)?[a-z0-9]([-a-z0-9]*[a-z0-9])?(\.[a-z0-9]([-a-z0-9]*[a-z0-9])?)*$
                          type: string
                        namespaces:
                          default: []
                          description: >-
                            The namespaces whose routes and ListenerSets may use it, besides the Gateway's
                            own.
                          items:
                            type: string
                          maxItems: 64
                          type: array
                      required:
                      - hostname
                      type: object
                    maxItems: 4096
                    nullable: true
                    type: array
                type: object
              listenerSets:
                description: What the ListenerSets of other namespaces may do.
                nullable: true
                properties:
                  allowedPorts:
                    description: |-
                      The only ports on which they may have listeners. By default they may use any. If both the class and the Gateway
                      have a list, a port must be in both.
                    items:
                      properties:
                        port:
                          description: The listener's port.
                          format: int32
                          maximum: 65535.0
                          minimum: 1.0
                          type: integer
                        protocol:
                          description: The listener's protocol. By default it may have any.
                          enum:
                          - HTTP
                          - HTTPS
                          - TLS
                          - TCP
                          - UDP
                          - null
                          nullable: true
                          type: string
                      required:
                      - port
                      type: object
                    maxItems: 256
                    nullable: true
                    type: array
                type: object
              loadBalancer:
                description: The platform's load balancer.
                nullable: true
                properties:
                  addressPool:
                    description: The MetalLB IPAddressPool to take addresses from.
                    minLength: 1
                    nullable: true
                    type: string
                  awsType:
                    description: The kind of load balancer on AWS. The default is `Classic`.
                    enum:
                    - Classic
                    - NLB
                    - ControllerNLB
                    - null
                    nullable: true
                    type: string
                  platform:
                    description: >-
                      The platform, where neither OpenShift's Infrastructure object nor the Nodes'
                      provider IDs tell.
                    enum:
                    - AWS
                    - GCP
                    - Azure
                    - IBMCloud
                    - BareMetal
                    - null
                    nullable: true
                    type: string
                  proxyProtocol:
                    description: >-
                      Has the load balancer send PROXY protocol headers, and Envoy read them. The
                      default is `Disabled`.
                    enum:
                    - Disabled
                    - Optional
                    - Required
                    - null
                    nullable: true
                    type: string
                  scope:
                    description: "`Internal` asks the platform for a private load balancer, and publishes to private DNS zones."
                    enum:
                    - External
                    - Internal
                    - null
                    nullable: true
                    type: string
                  sharingKey:
                    description: Services with the same key and different ports may share a MetalLB address.
                    minLength: 1
                    nullable: true
                    type: string
                type: object
              proxy:
                description: The Envoy Pods.
                nullable: true
                properties:
                  annotations:
                    additionalProperties:
                      type: string
                    description: Annotations for the Pods alone.
                    nullable: true
                    type: object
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
                  concurrency:
                    description: Envoy's worker threads. By default Envoy decides from the machine.
                    format: int32
                    maximum: 1024.0
                    minimum: 1.0
                    nullable: true
                    type: integer
                  disruptionBudget:
                    description: The PodDisruptionBudget of a Deployment. By default one Pod may be unavailable.
                    nullable: true
                    properties:
                      enabled:
                        description: False makes no budget.
                        nullable: true
                        type: boolean
                      maxUnavailable:
                        description: How many Pods may be evicted at once.
                        format: int32
                        maximum: 1000.0
                        minimum: 0.0
                        nullable: true
                        type: integer
                      minAvailable:
                        description: How many Pods must stay. It cannot be set with `maxUnavailable`.
                        format: int32
                        maximum: 1000.0
                        minimum: 0.0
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
                  hostAccess:
                    description: >-
                      Serves the listeners' ports on the Nodes' own addresses. The namespace must
                      allow privileged Pods.
                    enum:
                    - None
                    - HostPorts
                    - HostNetwork
                    - null
                    nullable: true
                    type: string
                  image:
                    description: The Envoy image. The default is the operator's.
                    nullable: true
                    pattern: ^\S+$
                    type: string
                  imagePullSecrets:
                    description: Names of Secrets in the Gateway's namespace to pull images with.
                    items:
                      type: string
                    nullable: true
                    type: array
                  kind:
                    description: |-
                      A `DaemonSet` runs one Pod on each Node, whatever `replicas` or `autoscaling` a class has set.
                      The default is `Deployment`.
                    enum:
                    - Deployment
                    - DaemonSet
                    - null
                    nullable: true
                    type: string
                  labels:
                    additionalProperties:
                      type: string
                    description: Labels for the Pods alone.
                    nullable: true
                    type: object
                  logLevel:
                    description: >-
                      Envoy's log level. The default is `warn`. From `debug` on, the log holds
                      requests' headers.
                    enum:
                    - trace
                    - debug
                    - info
                    - warn
                    - error
                    - critical
                    - null
                    nullable: true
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
                    description: A fixed number of Pods, with no autoscaler.
                    format: int32
                    maximum: 1000.0
                    minimum: 0.0
                    nullable: true
                    type: integer
                  resources:
                    description: |-
                      Compute resources of the Envoy container. The default requests 100m of CPU and 128Mi of memory.
                      A proxy sheds load as it nears its memory limit, or without one 2Gi or twice its request, whichever is more.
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
                  serviceAccountName:
                    description: >-
                      A ServiceAccount in the Gateway's namespace to run as, in place of the
                      generated one.
                    nullable: true
                    type: string
                  spread:
                    description: >-
                      How a Deployment's Pods are spread. The default prefers an even spread over
                      Nodes and over zones.
                    items:
                      properties:
                        maxSkew:
                          description: By how many Pods two values may differ. The default is 1.
                          format: int32
                          maximum: 1000.0
                          minimum: 1.0
                          nullable: true
                          type: integer
                        required:
                          description: Whether a Pod waits rather than break the spread. The default is false.
                          nullable: true
                          type: boolean
                        topologyKey:
                          description: The Node label whose values the Pods are spread over.
                          minLength: 1
                          type: string
                      required:
                      - topologyKey
                      type: object
                    maxItems: 8
                    nullable: true
                    type: array
                  statusPort:
                    description: |-
                      The port of readiness and metrics; the next one is taken too. The default is 19001. Gateways on the host
                      network of one Node need different ones.
                    format: uint16
                    maximum: 65534.0
                    minimum: 1024.0
                    nullable: true
                    type: integer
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
                type: object
                x-kubernetes-validations:
                - message: set replicas or autoscaling, not both
                  rule: "!(has(self.replicas) && has(self.autoscaling))"
              service:
                description: The Service in front of them.
                nullable: true
                properties:
                  annotations:
                    additionalProperties:
                      type: string
                    description: Annotations for the Service alone.
                    nullable: true
                    type: object
                  externalTrafficPolicy:
                    description: "`Local` keeps clients' addresses, and uses only the Nodes that run a proxy. The default is `Cluster`."
                    enum:
                    - Cluster
                    - Local
                    - null
                    nullable: true
                    type: string
                  ipFamilies:
                    description: >-
                      The families that the Service must have, primary first. By default it has all
                      that the cluster has.
                    items:
                      enum:
                      - IPv4
                      - IPv6
                      type: string
                    maxItems: 2
                    minItems: 1
                    nullable: true
                    type: array
                  loadBalancerClass:
                    description: >-
                      Which load-balancer controller serves the Service. Changing it replaces the
                      load balancer.
                    nullable: true
                    type: string
                  nodePortFallbackSeconds:
                    description: >-
                      After this long without a load balancer, the Gateway uses the addresses of
                      Nodes until it gets one.
                    format: int32
                    maximum: 86400.0
                    minimum: 1.0
                    nullable: true
                    type: integer
                  nodePorts:
                    description: Node ports for listeners' ports. The others are allocated by the cluster.
                    items:
                      properties:
                        nodePort:
                          description: Its port on the Nodes.
                          format: int32
                          maximum: 65535.0
                          minimum: 1.0
                          type: integer
                        port:
                          description: A listener's port, of either protocol.
                          format: int32
                          maximum: 65535.0
                          minimum: 1.0
                          type: integer
                      required:
                      - nodePort
                      - port
                      type: object
                    maxItems: 256
                    nullable: true
                    type: array
                  sourceRanges:
                    description: The CIDR ranges that the load balancer accepts clients from.
                    items:
                      type: string
                    nullable: true
                    type: array
                  type:
                    description: The default is `LoadBalancer`, or `ClusterIP` with `proxy.hostAccess`.
                    enum:
                    - LoadBalancer
                    - NodePort
                    - ClusterIP
                    - null
                    nullable: true
                    type: string
                type: object
              telemetry:
                description: >-
                  Access logs and tracing. A change replaces the proxies' listeners, and so
                  drains their connections.
                nullable: true
                properties:
                  accessLog:
                    description: >-
                      A record of each request, TCP connection and UDP session. By default it is
                      text, on standard output.
                    nullable: true
                    properties:
                      format:
                        description: The form of the lines on standard output. The default is `Text`.
                        enum:
                        - Text
                        - JSON
                        - null
                        nullable: true
                        type: string
                      openTelemetry:
                        description: A collector to send the records to.
                        nullable: true
                        properties:
                          host:
                            description: A DNS name, such as `collector.monitoring.svc`, or an IP address.
                            maxLength: 253
                            minLength: 1
                            type: string
                          port:
                            description: The default is 4317.
                            format: uint16
                            maximum: 65535.0
                            minimum: 1.0
                            nullable: true
                            type: integer
                          tls:
                            description: >-
                              Whether to use TLS, and check the collector's certificate against the system's
                              authorities.
                            nullable: true
                            type: boolean
                        required:
                        - host
                        type: object
                      requestHeaders:
                        description: Names of request headers to record as well.
                        items:
                          pattern: ^[A-Za-z0-9_.-]{1,256}$
                          type: string
                        maxItems: 16
                        nullable: true
                        type: array
                      responseHeaders:
                        description: Names of response headers to record as well.
                        items:
                          pattern: ^[A-Za-z0-9_.-]{1,256}$
                          type: string
                        maxItems: 16
                        nullable: true
                        type: array
                      stdout:
                        description: >-
                          Whether to write to standard output. The default is true, unless
                          `openTelemetry` is set.
                        nullable: true
                        type: boolean
                    type: object
                  tracing:
                    description: Spans for HTTP requests. There are none by default.
                    nullable: true
                    properties:
                      attributes:
                        additionalProperties:
                          type: string
                        description: Attributes with fixed text, for every span.
                        maxProperties: 32
                        nullable: true
                        type: object
                      openTelemetry:
                        description: The collector to send spans to.
                        properties:
                          host:
                            description: A DNS name, such as `collector.monitoring.svc`, or an IP address.
                            maxLength: 253
                            minLength: 1
                            type: string
                          port:
                            description: The default is 4317.
                            format: uint16
                            maximum: 65535.0
                            minimum: 1.0
                            nullable: true
                            type: integer
                          tls:
                            description: >-
                              Whether to use TLS, and check the collector's certificate against the system's
                              authorities.
                            nullable: true
                            type: boolean
                        required:
                        - host
                        type: object
                      samplingPercent:
                        description: >-
                          The share of requests to trace, among those that bring no `traceparent`. The
                          default is 1.
                        format: double
                        maximum: 100.0
                        minimum: 0.0
                        nullable: true
                        type: number
                      serviceName:
                        description: The spans' `service.name`. The default is the Gateway's `NAME.NAMESPACE`.
                        maxLength: 253
                        minLength: 1
                        nullable: true
                        type: string
                    required:
                    - openTelemetry
                    type: object
                type: object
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
  name: hostnameclaims.portico.dev
spec:
  group: portico.dev
  names:
    categories:
    - portico
    kind: HostnameClaim
    plural: hostnameclaims
    singular: hostnameclaim
  scope: Namespaced
  versions:
  - additionalPrinterColumns:
    - jsonPath: .spec.gatewayName
      name: Gateway
      type: string
    - jsonPath: .spec.hostname
      name: Hostname
      type: string
    - jsonPath: .spec.holder
      name: Holder
      type: string
    - jsonPath: .spec.unusedSince
      name: Unused
      type: date
    - jsonPath: .metadata.creationTimestamp
      name: Age
      type: date
    name: v1
    schema:
      openAPIV3Schema:
        description: >-
          Written by Portico for a Gateway whose hostnames are Exclusive. Delete one to
          release its hostname early.
        properties:
          spec:
            description: >-
              Which namespace holds one hostname of a Gateway in the same namespace as this
              object.
            properties:
              gatewayName:
                description: The Gateway.
                type: string
              holder:
                description: The namespace that holds the hostname.
                type: string
              hostname:
                description: An exact name, or a wildcard.
                type: string
              unusedSince:
                description: Since when no route or ListenerSet of the holder has used the hostname.
                format: date-time
                nullable: true
                type: string
            required:
            - gatewayName
            - holder
            - hostname
            type: object
        required:
        - spec
        title: HostnameClaim
        type: object
    served: true
    storage: true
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
              shadowsPublic:
                default: false
                description: |-
                  Makes a private zone also get the names of public Gateways that set no `dns.visibility`, which it would
                  otherwise hide from the networks that use it.
                type: boolean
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
              publishedFor:
                description: |-
                  The namespace that holds the name on the Gateway, if that is not the record's own. A DNSZone's rules apply to
                  that namespace. Only the operator can set it.
                maxLength: 63
                minLength: 1
                nullable: true
                type: string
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
              publishedFor:
                description: >-
                  The operator's confirmation of `spec.publishedFor`. Nothing is published while
                  the two differ.
                nullable: true
                type: string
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
---
apiVersion: apiextensions.k8s.io/v1
kind: CustomResourceDefinition
metadata:
  labels:
    gateway.networking.k8s.io/policy: Inherited
  name: securitypolicies.portico.dev
spec:
  group: portico.dev
  names:
    categories:
    - portico
    kind: SecurityPolicy
    plural: securitypolicies
    singular: securitypolicy
  scope: Namespaced
  versions:
  - additionalPrinterColumns:
    - jsonPath: .spec.targetRefs[0].name
      name: Target
      type: string
    - jsonPath: .status.ancestors[0].conditions[?(@.type=="Accepted")].status
      name: Accepted
      type: string
    - jsonPath: .status.ancestors[0].conditions[?(@.type=="Accepted")].reason
      name: Reason
      type: string
    - jsonPath: .metadata.creationTimestamp
      name: Age
      type: date
    name: v1
    schema:
      openAPIV3Schema:
        description: >-
          Who may use a Gateway, listener, route or rule. While it is invalid, its
          targets answer 500.
        properties:
          spec:
            description: Who may use the targets. A request must pass every feature that is set.
            properties:
              apiKey:
                description: Asks for an API key.
                nullable: true
                properties:
                  clientHeader:
                    description: The header that tells the backend the client's name.
                    nullable: true
                    type: string
                  from:
                    default: []
                    description: >-
                      Where to look for the key. The default is the header `X-API-Key`. The backend
                      does not get it.
                    items:
                      properties:
                        name:
                          description: The name of the header, query parameter or cookie.
                          maxLength: 256
                          minLength: 1
                          type: string
                        type:
                          description: The part of the request.
                          enum:
                          - Header
                          - Query
                          - Cookie
                          type: string
                      required:
                      - name
                      - type
                      type: object
                    maxItems: 8
                    type: array
                  secretRefs:
                    description: >-
                      Each key of these Secrets names a client, and its value is that client's API
                      key.
                    items:
                      description: A Secret. One in another namespace needs a ReferenceGrant there.
                      properties:
                        name:
                          description: The Secret's name.
                          maxLength: 253
                          minLength: 1
                          type: string
                        namespace:
                          description: Its namespace. The default is the policy's.
                          maxLength: 63
                          minLength: 1
                          nullable: true
                          type: string
                      required:
                      - name
                      type: object
                    maxItems: 16
                    minItems: 1
                    type: array
                required:
                - secretRefs
                type: object
              basicAuth:
                description: Asks for a user name and password.
                nullable: true
                properties:
                  secretRef:
                    description: Its key `.htpasswd` has the users, as `htpasswd -s` writes them.
                    properties:
                      name:
                        description: The Secret's name.
                        maxLength: 253
                        minLength: 1
                        type: string
                      namespace:
                        description: Its namespace. The default is the policy's.
                        maxLength: 63
                        minLength: 1
                        nullable: true
                        type: string
                    required:
                    - name
                    type: object
                  userHeader:
                    description: The header that tells the backend the user's name.
                    nullable: true
                    type: string
                required:
                - secretRef
                type: object
              disable:
                default: []
                description: Features of broader policies to switch off, such as `jwt`.
                items:
                  type: string
                maxItems: 16
                type: array
              externalAuth:
                description: Asks a server of yours about each request.
                nullable: true
                properties:
                  backendRef:
                    description: The server.
                    properties:
                      name:
                        description: The Service's name.
                        maxLength: 253
                        minLength: 1
                        type: string
                      namespace:
                        description: Its namespace. The default is the policy's.
                        maxLength: 63
                        minLength: 1
                        nullable: true
                        type: string
                      port:
                        description: The number of the port.
                        format: int32
                        maximum: 65535.0
                        minimum: 1.0
                        type: integer
                    required:
                    - name
                    - port
                    type: object
                  failureMode:
                    description: What happens when the server fails. The default is `Deny`, with 500.
                    enum:
                    - Allow
                    - Deny
                    - null
                    nullable: true
                    type: string
                  maxBodyBytes:
                    description: Sends the body too. A longer one is refused with 413.
                    format: int32
                    maximum: 1048576.0
                    minimum: 1.0
                    nullable: true
                    type: integer
                  path:
                    description: Over HTTP, the prefix that is put before the request's path.
                    maxLength: 1024
                    minLength: 1
                    nullable: true
                    type: string
                  protocol:
                    description: "`GRPC` is Envoy's `Authorization` service. Over `HTTP`, status 200 allows the request."
                    enum:
                    - HTTP
                    - GRPC
                    type: string
                  requestHeaders:
                    default: []
                    description: >-
                      Headers to send. By default gRPC gets all, and HTTP gets only `Host` and
                      `Authorization`.
                    items:
                      type: string
                    maxItems: 64
                    type: array
                  responseHeaders:
                    default: []
                    description: |-
                      Over HTTP, the headers of an approval to copy to the request. A client's own values of them are removed.
                      By default all are copied and none is removed.
                    items:
                      type: string
                    maxItems: 64
                    type: array
                  timeout:
                    description: The default is 10s.
                    nullable: true
                    pattern: ^([0-9]{1,5}(h|m|s|ms)){1,4}$
                    type: string
                required:
                - backendRef
                - protocol
                type: object
              ipFilter:
                description: Allows and refuses clients by address.
                nullable: true
                properties:
                  allow:
                    description: Addresses or CIDR ranges. Where it is given, all other clients are refused.
                    items:
                      type: string
                    maxItems: 4096
                    minItems: 1
                    nullable: true
                    type: array
                  deny:
                    default: []
                    description: Addresses or CIDR ranges that are refused, even if `allow` has them.
                    items:
                      type: string
                    maxItems: 4096
                    type: array
                type: object
              jwt:
                description: Asks for a JSON Web Token.
                nullable: true
                properties:
                  allow:
                    description: Where it is given, a request must meet one of these rules.
                    items:
                      description: All that it sets must hold.
                      properties:
                        claims:
                          default: []
                          description: Claims that the token must have.
                          items:
                            properties:
                              name:
                                description: The claim. Dots lead into nested objects; write `\.` for a dot in a name.
                                maxLength: 256
                                minLength: 1
                                type: string
                              values:
                                description: The claim must be one of these strings, or a list that has one.
                                items:
                                  type: string
                                maxItems: 64
                                minItems: 1
                                type: array
                            required:
                            - name
                            - values
                            type: object
                          maxItems: 16
                          type: array
                        methods:
                          default: []
                          description: The request must have one of these methods.
                          items:
                            type: string
                          maxItems: 16
                          type: array
                        provider:
                          description: The provider that the token must come from.
                          nullable: true
                          type: string
                        scopes:
                          default: []
                          description: The claim `scope` or `scp` must have all of these.
                          items:
                            type: string
                          maxItems: 16
                          type: array
                      type: object
                    maxItems: 64
                    minItems: 1
                    nullable: true
                    type: array
                  optional:
                    default: false
                    description: Lets in requests without a token. A bad token is still refused.
                    type: boolean
                  providers:
                    description: A token of any one of them is enough.
                    items:
                      properties:
                        audiences:
                          default: []
                          description: The claim `aud` must have one of these.
                          items:
                            type: string
                          maxItems: 16
                          type: array
                        claimsToHeaders:
                          default: []
                          description: Claims to give the backend. A client's own values of these headers are removed.
                          items:
                            properties:
                              claim:
                                description: The claim. Dots lead into nested objects; write `\.` for a dot in a name.
                                maxLength: 256
                                minLength: 1
                                type: string
                              header:
                                description: The request header.
                                maxLength: 256
                                minLength: 1
                                type: string
                            required:
                            - claim
                            - header
                            type: object
                          maxItems: 32
                          type: array
                        from:
                          default: []
                          description: "Where to look for the token. The default is `Authorization: Bearer`."
                          items:
                            properties:
                              name:
                                description: The name of the header, query parameter or cookie.
                                maxLength: 256
                                minLength: 1
                                type: string
                              type:
                                description: The part of the request.
                                enum:
                                - Header
                                - Query
                                - Cookie
                                type: string
                            required:
                            - name
                            - type
                            type: object
                          maxItems: 8
                          type: array
                        issuer:
                          description: What the claim `iss` must be.
                          maxLength: 2048
                          minLength: 1
                          nullable: true
                          type: string
                        jwks:
                          description: The keys that sign tokens. Set exactly one source.
                          properties:
                            cacheDuration:
                              description: >-
                                How long a fetched key set is kept. The default is 10m. Less than 1s counts as
                                1s.
                              nullable: true
                              pattern: ^([0-9]{1,5}(h|m|s|ms)){1,4}$
                              type: string
                            inline:
                              description: The key set as JSON.
                              maxLength: 65536
                              minLength: 1
                              nullable: true
                              type: string
                            remote:
                              description: Where the proxies fetch the key set.
                              nullable: true
                              properties:
                                backendRef:
                                  description: The Service to call instead of the URL's host. A BackendTLSPolicy gives it TLS.
                                  nullable: true
                                  properties:
                                    name:
                                      description: The Service's name.
                                      maxLength: 253
                                      minLength: 1
                                      type: string
                                    namespace:
                                      description: Its namespace. The default is the policy's.
                                      maxLength: 63
                                      minLength: 1
                                      nullable: true
                                      type: string
                                    port:
                                      description: The number of the port.
                                      format: int32
                                      maximum: 65535.0
                                      minimum: 1.0
                                      type: integer
                                  required:
                                  - name
                                  - port
                                  type: object
                                caCertificateRef:
                                  description: >-
                                    Its key `ca.crt` has the authorities to trust for the URL's host, instead of
                                    the system's.
                                  nullable: true
                                  properties:
                                    kind:
                                      default: ConfigMap
                                      description: The object's kind.
                                      enum:
                                      - ConfigMap
                                      - Secret
                                      type: string
                                    name:
                                      description: Its name.
                                      maxLength: 253
                                      minLength: 1
                                      type: string
                                    namespace:
                                      description: Its namespace. The default is the policy's.
                                      maxLength: 63
                                      minLength: 1
                                      nullable: true
                                      type: string
                                  required:
                                  - name
                                  type: object
                                url:
                                  description: >-
                                    An `https` URL with a DNS name. With `backendRef` it gives only the host header
                                    and the path.
                                  maxLength: 2048
                                  minLength: 1
                                  type: string
                              required:
                              - url
                              type: object
                            valueRef:
                              description: Its key `jwks` has the key set.
                              nullable: true
                              properties:
                                kind:
                                  default: ConfigMap
                                  description: The object's kind.
                                  enum:
                                  - ConfigMap
                                  - Secret
                                  type: string
                                name:
                                  description: Its name.
                                  maxLength: 253
                                  minLength: 1
                                  type: string
                                namespace:
                                  description: Its namespace. The default is the policy's.
                                  maxLength: 63
                                  minLength: 1
                                  nullable: true
                                  type: string
                              required:
                              - name
                              type: object
                          type: object
                        name:
                          description: Names the provider within this policy.
                          maxLength: 63
                          minLength: 1
                          type: string
                      required:
                      - jwks
                      - name
                      type: object
                    maxItems: 16
                    minItems: 1
                    type: array
                required:
                - providers
                type: object
              locked:
                default: false
                description: Keeps more specific policies from replacing or disabling this one's features.
                type: boolean
              oidc:
                description: Sends browsers to an OpenID Connect provider to log in.
                nullable: true
                properties:
                  authorizationEndpoint:
                    description: The provider's `authorization_endpoint`, where browsers log in.
                    maxLength: 2048
                    minLength: 1
                    type: string
                  callbackPath:
                    description: >-
                      Where the provider sends browsers back to; by default `/oauth2/callback`. A
                      target of the policy must match it.
                    nullable: true
                    type: string
                  clientID:
                    description: The client's identifier at the provider.
                    maxLength: 1024
                    minLength: 1
                    type: string
                  clientSecretRef:
                    description: Its key `client-secret` has the client's secret.
                    properties:
                      name:
                        description: The Secret's name.
                        maxLength: 253
                        minLength: 1
                        type: string
                      namespace:
                        description: Its namespace. The default is the policy's.
                        maxLength: 63
                        minLength: 1
                        nullable: true
                        type: string
                    required:
                    - name
                    type: object
                  cookieDomain:
                    description: Shares the session among the hostnames of this domain.
                    nullable: true
                    type: string
                  endSessionEndpoint:
                    description: The provider's `end_session_endpoint`, where browsers go on logging out.
                    maxLength: 2048
                    minLength: 1
                    nullable: true
                    type: string
                  forwardAccessToken:
                    default: false
                    description: "Gives the backend the access token as `Authorization: Bearer`."
                    type: boolean
                  logoutPath:
                    description: >-
                      The path that ends a session; by default `/oauth2/logout`. A target of the
                      policy must match it.
                    nullable: true
                    type: string
                  scopes:
                    default: []
                    description: Scopes to ask for besides `openid`.
                    items:
                      type: string
                    maxItems: 32
                    type: array
                  tokenEndpoint:
                    description: The provider's `token_endpoint`.
                    properties:
                      backendRef:
                        description: The Service to call instead of the URL's host. A BackendTLSPolicy gives it TLS.
                        nullable: true
                        properties:
                          name:
                            description: The Service's name.
                            maxLength: 253
                            minLength: 1
                            type: string
                          namespace:
                            description: Its namespace. The default is the policy's.
                            maxLength: 63
                            minLength: 1
                            nullable: true
                            type: string
                          port:
                            description: The number of the port.
                            format: int32
                            maximum: 65535.0
                            minimum: 1.0
                            type: integer
                        required:
                        - name
                        - port
                        type: object
                      caCertificateRef:
                        description: >-
                          Its key `ca.crt` has the authorities to trust for the URL's host, instead of
                          the system's.
                        nullable: true
                        properties:
                          kind:
                            default: ConfigMap
                            description: The object's kind.
                            enum:
                            - ConfigMap
                            - Secret
                            type: string
                          name:
                            description: Its name.
                            maxLength: 253
                            minLength: 1
                            type: string
                          namespace:
                            description: Its namespace. The default is the policy's.
                            maxLength: 63
                            minLength: 1
                            nullable: true
                            type: string
                        required:
                        - name
                        type: object
                      url:
                        description: >-
                          An `https` URL with a DNS name. With `backendRef` it gives only the host header
                          and the path.
                        maxLength: 2048
                        minLength: 1
                        type: string
                    required:
                    - url
                    type: object
                required:
                - authorizationEndpoint
                - clientID
                - clientSecretRef
                - tokenEndpoint
                type: object
              targetRefs:
                description: What the policy attaches to. Of each feature, the most specific policy decides.
                items:
                  description: An object in the policy's own namespace.
                  properties:
                    group:
                      default: gateway.networking.k8s.io
                      description: The API group of the target.
                      enum:
                      - gateway.networking.k8s.io
                      type: string
                    kind:
                      description: The kind of the target.
                      enum:
                      - Gateway
                      - ListenerSet
                      - HTTPRoute
                      - GRPCRoute
                      - TLSRoute
                      - TCPRoute
                      type: string
                    name:
                      description: The name of the target.
                      maxLength: 253
                      minLength: 1
                      type: string
                    sectionName:
                      description: Narrows the target to the listener or rule of this name.
                      maxLength: 253
                      minLength: 1
                      nullable: true
                      type: string
                  required:
                  - kind
                  - name
                  type: object
                maxItems: 16
                minItems: 1
                type: array
            required:
            - targetRefs
            type: object
          status:
            description: The state of a policy.
            nullable: true
            properties:
              ancestors:
                default: []
                description: >-
                  One entry for each Gateway that the policy reaches, and for each target that
                  does not exist.
                items:
                  properties:
                    ancestorRef:
                      description: The object that the conditions are about.
                      properties:
                        group:
                          description: The object's API group.
                          type: string
                        kind:
                          description: Its kind.
                          type: string
                        name:
                          description: Its name.
                          type: string
                        namespace:
                          description: Its namespace.
                          type: string
                      required:
                      - group
                      - kind
                      - name
                      - namespace
                      type: object
                    conditions:
                      default: []
                      description: "`Accepted`, `ResolvedRefs`, and `Overridden` where another policy takes precedence."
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
                    controllerName:
                      description: The installation that wrote this entry.
                      type: string
                  required:
                  - ancestorRef
                  - controllerName
                  type: object
                maxItems: 16
                type: array
            type: object
        required:
        - spec
        title: SecurityPolicy
        type: object
    served: true
    storage: true
    subresources:
      status: {}
---
apiVersion: apiextensions.k8s.io/v1
kind: CustomResourceDefinition
metadata:
  labels:
    gateway.networking.k8s.io/policy: Inherited
  name: trafficpolicies.portico.dev
spec:
  group: portico.dev
  names:
    categories:
    - portico
    kind: TrafficPolicy
    plural: trafficpolicies
    singular: trafficpolicy
  scope: Namespaced
  versions:
  - additionalPrinterColumns:
    - jsonPath: .spec.targetRefs[0].name
      name: Target
      type: string
    - jsonPath: .status.ancestors[0].conditions[?(@.type=="Accepted")].status
      name: Accepted
      type: string
    - jsonPath: .status.ancestors[0].conditions[?(@.type=="Accepted")].reason
      name: Reason
      type: string
    - jsonPath: .metadata.creationTimestamp
      name: Age
      type: date
    name: v1
    schema:
      openAPIV3Schema:
        description: >-
          How the requests of a Gateway, listener, route or rule are limited, changed and
          sent to backends.
        properties:
          spec:
            description: How the targets' requests are limited, changed and sent to backends.
            properties:
              backend:
                description: Connections to backends, their health, and the choice among them.
                nullable: true
                properties:
                  circuitBreaker:
                    description: Limits for each proxy and Service port. A request beyond them gets 503.
                    nullable: true
                    properties:
                      maxConnections:
                        description: Open connections.
                        format: int32
                        minimum: 1.0
                        nullable: true
                        type: integer
                      maxPendingRequests:
                        description: Requests that wait for a connection.
                        format: int32
                        minimum: 1.0
                        nullable: true
                        type: integer
                      maxRequests:
                        description: Requests under way.
                        format: int32
                        minimum: 1.0
                        nullable: true
                        type: integer
                      maxRetries:
                        description: Retries under way.
                        format: int32
                        minimum: 0.0
                        nullable: true
                        type: integer
                    type: object
                  connectTimeout:
                    description: The default is 5s.
                    nullable: true
                    pattern: ^([0-9]{1,5}(h|m|s|ms)){1,4}$
                    type: string
                  healthCheck:
                    description: Probes each Pod from each proxy.
                    nullable: true
                    properties:
                      healthyThreshold:
                        description: Passes in a row that bring it back. The default is 1.
                        format: int32
                        maximum: 100.0
                        minimum: 1.0
                        nullable: true
                        type: integer
                      hostname:
                        description: The `Host` header. The default is the Service's DNS name.
                        maxLength: 253
                        minLength: 1
                        nullable: true
                        type: string
                      interval:
                        description: The default is 5s. Less than 1s counts as 1s.
                        nullable: true
                        pattern: ^([0-9]{1,5}(h|m|s|ms)){1,4}$
                        type: string
                      path:
                        description: For HTTP. The default is `/`.
                        maxLength: 1024
                        minLength: 1
                        nullable: true
                        type: string
                      protocol:
                        description: "`HTTP` expects a status of 200 to 399, `GRPC` uses the standard health service, and `TCP` only connects."
                        enum:
                        - HTTP
                        - GRPC
                        - TCP
                        type: string
                      timeout:
                        description: The default is 1s.
                        nullable: true
                        pattern: ^([0-9]{1,5}(h|m|s|ms)){1,4}$
                        type: string
                      unhealthyThreshold:
                        description: >-
                          Timeouts or failed connections in a row that take a Pod out; a bad status does
                          so at once. The default is 3.
                        format: int32
                        maximum: 100.0
                        minimum: 1.0
                        nullable: true
                        type: integer
                    required:
                    - protocol
                    type: object
                  idleTimeout:
                    description: >-
                      Closes an HTTP connection to a backend that has had no request for this long.
                      The default is 1h.
                    nullable: true
                    pattern: ^([0-9]{1,5}(h|m|s|ms)){1,4}$
                    type: string
                  loadBalancing:
                    description: How a Pod is chosen.
                    nullable: true
                    properties:
                      algorithm:
                        description: The default is `LeastRequest`.
                        enum:
                        - LeastRequest
                        - RoundRobin
                        - Random
                        - ConsistentHash
                        - null
                        nullable: true
                        type: string
                      hashOn:
                        description: What `ConsistentHash` hashes.
                        nullable: true
                        properties:
                          name:
                            description: The name of the header, cookie or query parameter.
                            maxLength: 256
                            minLength: 1
                            nullable: true
                            type: string
                          type:
                            description: The part of the request.
                            enum:
                            - Header
                            - Cookie
                            - Query
                            - ClientAddress
                            type: string
                        required:
                        - type
                        type: object
                      preferSameZone:
                        default: false
                        description: >-
                          Uses the Pods in the proxy's own zone while there are healthy ones. Not with
                          `ConsistentHash`.
                        type: boolean
                    type: object
                  outlierDetection:
                    description: Avoids Pods whose requests fail. It is on by default.
                    nullable: true
                    properties:
                      consecutiveFailures:
                        description: >-
                          Failed connections or 5xx responses in a row that take a Pod out. The default
                          is 5.
                        format: int32
                        maximum: 1000000.0
                        minimum: 1.0
                        nullable: true
                        type: integer
                      disabled:
                        default: false
                        description: Switches it off.
                        type: boolean
                      ejectionTime:
                        description: >-
                          For how long, the first time; repeats take longer. The default is 30s. Less
                          than 1s counts as 1s.
                        nullable: true
                        pattern: ^([0-9]{1,5}(h|m|s|ms)){1,4}$
                        type: string
                      maxEjectionPercent:
                        description: The share of Pods that may be out at once. The default is 50.
                        format: int32
                        maximum: 100.0
                        minimum: 1.0
                        nullable: true
                        type: integer
                    type: object
                type: object
              caseInsensitivePaths:
                description: Makes the rules match paths in any letter case.
                nullable: true
                type: boolean
              compression:
                description: Compresses responses of text types.
                nullable: true
                properties:
                  algorithms:
                    default: []
                    description: >-
                      The algorithms on offer; the client's `Accept-Encoding` chooses. The default is
                      all three.
                    items:
                      enum:
                      - Gzip
                      - Brotli
                      - Zstd
                      type: string
                    maxItems: 3
                    type: array
                  minBytes:
                    description: Shorter responses stay as they are. The default is 256.
                    format: int32
                    maximum: 1073741824.0
                    minimum: 1.0
                    nullable: true
                    type: integer
                type: object
              directResponse:
                description: Answers without a backend.
                nullable: true
                properties:
                  body:
                    default: ""
                    description: The body, of at most 4,096 bytes.
                    maxLength: 4096
                    type: string
                  contentType:
                    description: The default is `text/plain`.
                    nullable: true
                    type: string
                  status:
                    description: The status code.
                    format: int32
                    maximum: 599.0
                    minimum: 200.0
                    type: integer
                required:
                - status
                type: object
              disable:
                default: []
                description: >-
                  Features of broader policies to switch off, such as `compression` or
                  `rateLimit.local`.
                items:
                  type: string
                maxItems: 16
                type: array
              errorPages:
                description: Replaces the bodies of error responses, a backend's and the proxy's alike.
                items:
                  properties:
                    body:
                      description: The body, of at most 32,768 bytes.
                      maxLength: 32768
                      minLength: 1
                      type: string
                    codes:
                      description: The statuses that get this page.
                      items:
                        format: int32
                        type: integer
                      maxItems: 64
                      minItems: 1
                      type: array
                    contentType:
                      description: The default is `text/html; charset=utf-8`.
                      nullable: true
                      type: string
                    status:
                      description: The status to send instead.
                      format: int32
                      maximum: 599.0
                      minimum: 200.0
                      nullable: true
                      type: integer
                  required:
                  - body
                  - codes
                  type: object
                maxItems: 16
                minItems: 1
                nullable: true
                type: array
              externalProcessing:
                description: >-
                  Lets a gRPC server change requests and responses. The ControlPlane must enable
                  extension.
                nullable: true
                properties:
                  backendRef:
                    description: A server of Envoy's `ExternalProcessor` gRPC service.
                    properties:
                      name:
                        description: The Service's name.
                        maxLength: 253
                        minLength: 1
                        type: string
                      namespace:
                        description: Its namespace. The default is the policy's.
                        maxLength: 63
                        minLength: 1
                        nullable: true
                        type: string
                      port:
                        description: The number of the port.
                        format: int32
                        maximum: 65535.0
                        minimum: 1.0
                        type: integer
                    required:
                    - name
                    - port
                    type: object
                  failureMode:
                    description: What happens when the server fails. The default is `Deny`, with 500.
                    enum:
                    - Allow
                    - Deny
                    - null
                    nullable: true
                    type: string
                  request:
                    description: What it gets of a request. The default is `Headers`.
                    enum:
                    - Nothing
                    - Headers
                    - BufferedBody
                    - StreamedBody
                    - null
                    nullable: true
                    type: string
                  response:
                    description: What it gets of a response. The default is `Headers`.
                    enum:
                    - Nothing
                    - Headers
                    - BufferedBody
                    - StreamedBody
                    - null
                    nullable: true
                    type: string
                  timeout:
                    description: For each of its answers. The default is 1s.
                    nullable: true
                    pattern: ^([0-9]{1,5}(h|m|s|ms)){1,4}$
                    type: string
                required:
                - backendRef
                type: object
              fault:
                description: Delays or fails a share of the requests.
                nullable: true
                properties:
                  abort:
                    description: Answers requests with an error.
                    nullable: true
                    properties:
                      percent:
                        description: The share of requests. The default is 100.
                        format: double
                        maximum: 100.0
                        minimum: 0.0
                        nullable: true
                        type: number
                      status:
                        description: The status code.
                        format: int32
                        maximum: 599.0
                        minimum: 200.0
                        type: integer
                    required:
                    - status
                    type: object
                  delay:
                    description: Holds requests back.
                    nullable: true
                    properties:
                      duration:
                        description: For how long.
                        pattern: ^([0-9]{1,5}(h|m|s|ms)){1,4}$
                        type: string
                      percent:
                        description: The share of requests. The default is 100.
                        format: double
                        maximum: 100.0
                        minimum: 0.0
                        nullable: true
                        type: number
                    required:
                    - duration
                    type: object
                type: object
              locked:
                default: false
                description: >-
                  Keeps more specific policies, and the rules' own fields, from replacing or
                  disabling this one's features.
                type: boolean
              lua:
                description: Runs a Lua script. The ControlPlane must enable extension.
                nullable: true
                properties:
                  inline:
                    description: A script that defines `envoy_on_request`, `envoy_on_response` or both.
                    maxLength: 65536
                    minLength: 1
                    nullable: true
                    type: string
                  valueRef:
                    description: Its key `lua` has the script.
                    nullable: true
                    properties:
                      kind:
                        default: ConfigMap
                        description: The object's kind.
                        enum:
                        - ConfigMap
                        - Secret
                        type: string
                      name:
                        description: Its name.
                        maxLength: 253
                        minLength: 1
                        type: string
                      namespace:
                        description: Its namespace. The default is the policy's.
                        maxLength: 63
                        minLength: 1
                        nullable: true
                        type: string
                    required:
                    - name
                    type: object
                type: object
              maxRequestBodyBytes:
                description: A request with a longer body gets 413.
                format: int64
                minimum: 1.0
                nullable: true
                type: integer
              rateLimit:
                description: Limits on the number of requests.
                nullable: true
                properties:
                  global:
                    description: Counted by the rate limit service, for all proxies together.
                    nullable: true
                    properties:
                      failureMode:
                        description: What happens when the service fails. The default is `Allow`; `Deny` answers 500.
                        enum:
                        - Allow
                        - Deny
                        - null
                        nullable: true
                        type: string
                      rules:
                        description: A request that exceeds any of them gets 429.
                        items:
                          properties:
                            headers:
                              default: []
                              description: Counts only the requests that have all these headers.
                              items:
                                properties:
                                  name:
                                    description: The header's name.
                                    maxLength: 256
                                    minLength: 1
                                    type: string
                                  value:
                                    description: Its exact value.
                                    maxLength: 4096
                                    minLength: 1
                                    type: string
                                required:
                                - name
                                - value
                                type: object
                              maxItems: 8
                              type: array
                            per:
                              default: []
                              description: >-
                                Each combination of these values has a budget of its own. Requests that lack
                                one share a budget.
                              items:
                                properties:
                                  name:
                                    description: The name of the header or claim.
                                    maxLength: 256
                                    minLength: 1
                                    nullable: true
                                    type: string
                                  type:
                                    description: What tells budgets apart. `Claim` needs a SecurityPolicy with `jwt`.
                                    enum:
                                    - Header
                                    - ClientAddress
                                    - Claim
                                    - Route
                                    type: string
                                required:
                                - type
                                type: object
                              maxItems: 4
                              type: array
                            requests:
                              description: How many requests are allowed in one `unit`.
                              format: int32
                              maximum: 1000000000.0
                              minimum: 1.0
                              type: integer
                            unit:
                              description: The span of time.
                              enum:
                              - Second
                              - Minute
                              - Hour
                              - Day
                              type: string
                          required:
                          - requests
                          - unit
                          type: object
                        maxItems: 16
                        minItems: 1
                        type: array
                      timeout:
                        description: How long to wait for the service. The default is 500ms.
                        nullable: true
                        pattern: ^([0-9]{1,5}(h|m|s|ms)){1,4}$
                        type: string
                    required:
                    - rules
                    type: object
                  local:
                    description: Counted by each proxy for itself.
                    nullable: true
                    properties:
                      rules:
                        description: A request that exceeds any of them gets 429.
                        items:
                          properties:
                            headers:
                              default: []
                              description: Counts only the requests that have all these headers.
                              items:
                                properties:
                                  name:
                                    description: The header's name.
                                    maxLength: 256
                                    minLength: 1
                                    type: string
                                  value:
                                    description: Its exact value.
                                    maxLength: 4096
                                    minLength: 1
                                    type: string
                                required:
                                - name
                                - value
                                type: object
                              maxItems: 8
                              type: array
                            per:
                              default: []
                              description: >-
                                Each combination of these values has a budget of its own. Requests that lack
                                one share a budget.
                              items:
                                properties:
                                  name:
                                    description: The name of the header or claim.
                                    maxLength: 256
                                    minLength: 1
                                    nullable: true
                                    type: string
                                  type:
                                    description: What tells budgets apart. `Claim` needs a SecurityPolicy with `jwt`.
                                    enum:
                                    - Header
                                    - ClientAddress
                                    - Claim
                                    - Route
                                    type: string
                                required:
                                - type
                                type: object
                              maxItems: 4
                              type: array
                            requests:
                              description: How many requests are allowed in one `unit`.
                              format: int32
                              maximum: 1000000000.0
                              minimum: 1.0
                              type: integer
                            unit:
                              description: The span of time.
                              enum:
                              - Second
                              - Minute
                              - Hour
                              - Day
                              type: string
                          required:
                          - requests
                          - unit
                          type: object
                        maxItems: 16
                        minItems: 1
                        type: array
                    required:
                    - rules
                    type: object
                type: object
              retry:
                description: Tries failed requests again, where the rule has no `retry` of its own.
                nullable: true
                properties:
                  attemptTimeout:
                    description: How long each attempt may wait for the response's headers.
                    nullable: true
                    pattern: ^([0-9]{1,5}(h|m|s|ms)){1,4}$
                    type: string
                  attempts:
                    description: How often to try again. The default is 2.
                    format: int32
                    maximum: 100.0
                    minimum: 0.0
                    nullable: true
                    type: integer
                  backoff:
                    description: >-
                      The longest first wait; each later one may be about twice as long. The default
                      is 25ms.
                    nullable: true
                    pattern: ^([0-9]{1,5}(h|m|s|ms)){1,4}$
                    type: string
                  codes:
                    default: []
                    description: Statuses to retry, besides failed connections and resets.
                    items:
                      format: int32
                      type: integer
                    maxItems: 32
                    type: array
                  maxBackoff:
                    description: The longest of all waits. The default is ten times `backoff`.
                    nullable: true
                    pattern: ^([0-9]{1,5}(h|m|s|ms)){1,4}$
                    type: string
                type: object
              stickyCookie:
                description: >-
                  Keeps each client on one Pod, where the rule has no `sessionPersistence` of its
                  own.
                nullable: true
                properties:
                  lifetime:
                    description: By default the cookie lasts as long as the browser's session.
                    nullable: true
                    pattern: ^([0-9]{1,5}(h|m|s|ms)){1,4}$
                    type: string
                  name:
                    description: The cookie's name. By default each rule has one of its own.
                    maxLength: 128
                    minLength: 1
                    nullable: true
                    type: string
                type: object
              targetRefs:
                description: What the policy attaches to. Of each feature, the most specific policy decides.
                items:
                  description: An object in the policy's own namespace.
                  properties:
                    group:
                      default: gateway.networking.k8s.io
                      description: The API group of the target.
                      enum:
                      - gateway.networking.k8s.io
                      type: string
                    kind:
                      description: The kind of the target.
                      enum:
                      - Gateway
                      - ListenerSet
                      - HTTPRoute
                      - GRPCRoute
                      - TLSRoute
                      - TCPRoute
                      type: string
                    name:
                      description: The name of the target.
                      maxLength: 253
                      minLength: 1
                      type: string
                    sectionName:
                      description: Narrows the target to the listener or rule of this name.
                      maxLength: 253
                      minLength: 1
                      nullable: true
                      type: string
                  required:
                  - kind
                  - name
                  type: object
                maxItems: 16
                minItems: 1
                type: array
              timeouts:
                description: Limits on a request's time.
                nullable: true
                properties:
                  idle:
                    description: For a request on which nothing moves. The default is 1h.
                    nullable: true
                    pattern: ^([0-9]{1,5}(h|m|s|ms)){1,4}$
                    type: string
                  request:
                    description: For the whole response, where the rule has no `timeouts.request` of its own.
                    nullable: true
                    pattern: ^([0-9]{1,5}(h|m|s|ms)){1,4}$
                    type: string
                type: object
              wasm:
                description: >-
                  Runs a Proxy-Wasm plugin, on routes only. The ControlPlane must enable
                  extension.
                nullable: true
                properties:
                  configuration:
                    description: The text that the plugin is configured with.
                    maxLength: 65536
                    minLength: 1
                    nullable: true
                    type: string
                  failureMode:
                    description: What happens when the plugin crashes. The default is `Deny`, with 503.
                    enum:
                    - Allow
                    - Deny
                    - null
                    nullable: true
                    type: string
                  moduleRef:
                    description: Its key `plugin.wasm` has the module.
                    properties:
                      kind:
                        default: ConfigMap
                        description: The object's kind.
                        enum:
                        - ConfigMap
                        - Secret
                        type: string
                      name:
                        description: Its name.
                        maxLength: 253
                        minLength: 1
                        type: string
                      namespace:
                        description: Its namespace. The default is the policy's.
                        maxLength: 63
                        minLength: 1
                        nullable: true
                        type: string
                    required:
                    - name
                    type: object
                  rootID:
                    description: The plugin's root ID, where the module has several.
                    maxLength: 256
                    minLength: 1
                    nullable: true
                    type: string
                required:
                - moduleRef
                type: object
            required:
            - targetRefs
            type: object
          status:
            description: The state of a policy.
            nullable: true
            properties:
              ancestors:
                default: []
                description: >-
                  One entry for each Gateway that the policy reaches, and for each target that
                  does not exist.
                items:
                  properties:
                    ancestorRef:
                      description: The object that the conditions are about.
                      properties:
                        group:
                          description: The object's API group.
                          type: string
                        kind:
                          description: Its kind.
                          type: string
                        name:
                          description: Its name.
                          type: string
                        namespace:
                          description: Its namespace.
                          type: string
                      required:
                      - group
                      - kind
                      - name
                      - namespace
                      type: object
                    conditions:
                      default: []
                      description: "`Accepted`, `ResolvedRefs`, and `Overridden` where another policy takes precedence."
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
                    controllerName:
                      description: The installation that wrote this entry.
                      type: string
                  required:
                  - ancestorRef
                  - controllerName
                  type: object
                maxItems: 16
                type: array
            type: object
        required:
        - spec
        title: TrafficPolicy
        type: object
    served: true
    storage: true
    subresources:
      status: {}
---
apiVersion: apiextensions.k8s.io/v1
kind: CustomResourceDefinition
metadata:
  labels:
    gateway.networking.k8s.io/policy: Inherited
  name: clientpolicies.portico.dev
spec:
  group: portico.dev
  names:
    categories:
    - portico
    kind: ClientPolicy
    plural: clientpolicies
    singular: clientpolicy
  scope: Namespaced
  versions:
  - additionalPrinterColumns:
    - jsonPath: .spec.targetRefs[0].name
      name: Target
      type: string
    - jsonPath: .status.ancestors[0].conditions[?(@.type=="Accepted")].status
      name: Accepted
      type: string
    - jsonPath: .status.ancestors[0].conditions[?(@.type=="Accepted")].reason
      name: Reason
      type: string
    - jsonPath: .metadata.creationTimestamp
      name: Age
      type: date
    name: v1
    schema:
      openAPIV3Schema:
        description: How the listeners of a Gateway or ListenerSet treat their clients' connections.
        properties:
          spec:
            description: >-
              How listeners treat their clients. A change drains the connections of the
              listeners concerned.
            properties:
              disable:
                default: []
                description: Features of broader policies to switch off, such as `hsts`.
                items:
                  type: string
                maxItems: 16
                type: array
              forwardedFor:
                description: Takes the client's address from `X-Forwarded-For`.
                nullable: true
                properties:
                  trustedHops:
                    description: The number of proxies before the Gateway that each append to the header.
                    format: int32
                    maximum: 16.0
                    minimum: 1.0
                    nullable: true
                    type: integer
                  trustedRanges:
                    description: >-
                      The addresses or CIDR ranges of those proxies. The last address outside them is
                      the client's.
                    items:
                      type: string
                    maxItems: 1024
                    minItems: 1
                    nullable: true
                    type: array
                type: object
              headers:
                description: What happens to request headers.
                nullable: true
                properties:
                  keepRequestID:
                    default: false
                    description: Keeps a client's `X-Request-ID` instead of making a new one.
                    type: boolean
                  maxCount:
                    description: The most headers that a request may have. The default is 256.
                    format: int32
                    maximum: 10000.0
                    minimum: 1.0
                    nullable: true
                    type: integer
                  maxKiB:
                    description: The most that a request's headers may take. The default is 96.
                    format: int32
                    maximum: 8192.0
                    minimum: 1.0
                    nullable: true
                    type: integer
                  remove:
                    default: []
                    description: Headers to remove from every request before it is routed.
                    items:
                      type: string
                    maxItems: 64
                    type: array
                  underscores:
                    description: What happens to headers with `_` in their names. The default is `Allow`.
                    enum:
                    - Allow
                    - Drop
                    - Reject
                    - null
                    nullable: true
                    type: string
                type: object
              hsts:
                description: Adds `Strict-Transport-Security` to HTTPS responses.
                nullable: true
                properties:
                  includeSubdomains:
                    default: false
                    description: Adds `includeSubDomains`.
                    type: boolean
                  maxAgeSeconds:
                    description: The default is a year.
                    format: int32
                    minimum: 0.0
                    nullable: true
                    type: integer
                  preload:
                    default: false
                    description: Adds `preload`.
                    type: boolean
                type: object
              http2:
                description: Limits of HTTP/2 connections.
                nullable: true
                properties:
                  connectionWindowBytes:
                    description: The default is 4 MiB.
                    format: int32
                    minimum: 65535.0
                    nullable: true
                    type: integer
                  maxConcurrentStreams:
                    description: The default is 256.
                    format: int32
                    minimum: 1.0
                    nullable: true
                    type: integer
                  streamWindowBytes:
                    description: >-
                      Also what a proxy holds for a stream that the client does not read. The default
                      is 256 KiB.
                    format: int32
                    minimum: 65535.0
                    nullable: true
                    type: integer
                type: object
              http3:
                description: Serves HTTPS listeners over QUIC too, on the UDP port of the same number.
                nullable: true
                type: boolean
              locked:
                default: false
                description: Keeps more specific policies from replacing or disabling this one's features.
                type: boolean
              maxConnections:
                description: >-
                  The most connections that each proxy keeps open for a listener. Further ones
                  are closed at once.
                format: int32
                minimum: 1.0
                nullable: true
                type: integer
              paths:
                description: What happens to paths before they are matched.
                nullable: true
                properties:
                  escapedSlashes:
                    description: What happens to `%2F` and `%5C`. The default is `Keep`.
                    enum:
                    - Keep
                    - Reject
                    - Unescape
                    - Redirect
                    - null
                    nullable: true
                    type: string
                  mergeSlashes:
                    description: Whether repeated slashes become one. The default is true.
                    nullable: true
                    type: boolean
                  parameters:
                    description: |-
                      What happens to a path with a `;`. Servlet containers read `/admin;x` as `/admin`, which rules do not, so set it
                      before such backends. `Redirect` leads to the path without its parameters. The default is `Keep`.
                    enum:
                    - Keep
                    - Reject
                    - Redirect
                    - null
                    nullable: true
                    type: string
                type: object
              proxyProtocol:
                description: >-
                  Whether connections begin with a PROXY protocol header. It holds for a whole
                  port.
                enum:
                - Required
                - Optional
                - null
                nullable: true
                type: string
              targetRefs:
                description: >-
                  Gateways, ListenerSets or their listeners. Of each feature, the most specific
                  policy decides.
                items:
                  description: An object in the policy's own namespace.
                  properties:
                    group:
                      default: gateway.networking.k8s.io
                      description: The API group of the target.
                      enum:
                      - gateway.networking.k8s.io
                      type: string
                    kind:
                      description: The kind of the target.
                      enum:
                      - Gateway
                      - ListenerSet
                      - HTTPRoute
                      - GRPCRoute
                      - TLSRoute
                      - TCPRoute
                      type: string
                    name:
                      description: The name of the target.
                      maxLength: 253
                      minLength: 1
                      type: string
                    sectionName:
                      description: Narrows the target to the listener or rule of this name.
                      maxLength: 253
                      minLength: 1
                      nullable: true
                      type: string
                  required:
                  - kind
                  - name
                  type: object
                maxItems: 16
                minItems: 1
                type: array
              timeouts:
                description: Limits on a client's time.
                nullable: true
                properties:
                  idle:
                    description: >-
                      For a connection without requests, or a TCP connection on which nothing moves.
                      The default is 1h.
                    nullable: true
                    pattern: ^([0-9]{1,5}(h|m|s|ms)){1,4}$
                    type: string
                  maxConnectionAge:
                    description: The age at which a connection is closed. By default there is no limit.
                    nullable: true
                    pattern: ^([0-9]{1,5}(h|m|s|ms)){1,4}$
                    type: string
                  request:
                    description: For sending a whole request. By default there is no limit.
                    nullable: true
                    pattern: ^([0-9]{1,5}(h|m|s|ms)){1,4}$
                    type: string
                  requestHeaders:
                    description: For sending a request's headers. The default is 60s.
                    nullable: true
                    pattern: ^([0-9]{1,5}(h|m|s|ms)){1,4}$
                    type: string
                  tlsHandshake:
                    description: For the TLS handshake. The default is 15s.
                    nullable: true
                    pattern: ^([0-9]{1,5}(h|m|s|ms)){1,4}$
                    type: string
                type: object
              tls:
                description: For listeners that terminate TLS.
                nullable: true
                properties:
                  alpn:
                    default: []
                    description: Application protocols. The default on HTTPS is `h2` and `http/1.1`.
                    items:
                      type: string
                    maxItems: 8
                    type: array
                  ciphers:
                    default: []
                    description: Cipher suites for TLS 1.2 and before, by their OpenSSL names, most wanted first.
                    items:
                      type: string
                    maxItems: 32
                    type: array
                  curves:
                    default: []
                    description: Key exchange groups, such as `X25519MLKEM768`, `X25519` or `P-256`.
                    items:
                      type: string
                    maxItems: 8
                    type: array
                  maxVersion:
                    description: The default is 1.3.
                    enum:
                    - "1.0"
                    - "1.1"
                    - "1.2"
                    - "1.3"
                    - null
                    nullable: true
                    type: string
                  minVersion:
                    description: The default is 1.2.
                    enum:
                    - "1.0"
                    - "1.1"
                    - "1.2"
                    - "1.3"
                    - null
                    nullable: true
                    type: string
                type: object
            required:
            - targetRefs
            type: object
          status:
            description: The state of a policy.
            nullable: true
            properties:
              ancestors:
                default: []
                description: >-
                  One entry for each Gateway that the policy reaches, and for each target that
                  does not exist.
                items:
                  properties:
                    ancestorRef:
                      description: The object that the conditions are about.
                      properties:
                        group:
                          description: The object's API group.
                          type: string
                        kind:
                          description: Its kind.
                          type: string
                        name:
                          description: Its name.
                          type: string
                        namespace:
                          description: Its namespace.
                          type: string
                      required:
                      - group
                      - kind
                      - name
                      - namespace
                      type: object
                    conditions:
                      default: []
                      description: "`Accepted`, `ResolvedRefs`, and `Overridden` where another policy takes precedence."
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
                    controllerName:
                      description: The installation that wrote this entry.
                      type: string
                  required:
                  - ancestorRef
                  - controllerName
                  type: object
                maxItems: 16
                type: array
            type: object
        required:
        - spec
        title: ClientPolicy
        type: object
    served: true
    storage: true
    subresources:
      status: {}
---
apiVersion: apiextensions.k8s.io/v1
kind: CustomResourceDefinition
metadata:
  labels:
    gateway.networking.k8s.io/policy: Direct
  name: envoypatchpolicies.portico.dev
spec:
  group: portico.dev
  names:
    categories:
    - portico
    kind: EnvoyPatchPolicy
    plural: envoypatchpolicies
    singular: envoypatchpolicy
  scope: Namespaced
  versions:
  - additionalPrinterColumns:
    - jsonPath: .spec.priority
      name: Priority
      type: integer
    - jsonPath: .status.ancestors[0].conditions[?(@.type=="Accepted")].status
      name: Accepted
      type: string
    - jsonPath: .status.ancestors[0].conditions[?(@.type=="Accepted")].reason
      name: Reason
      type: string
    - jsonPath: .metadata.creationTimestamp
      name: Age
      type: date
    name: v1
    schema:
      openAPIV3Schema:
        description: >-
          JSON patches to the xDS resources of Gateways. It has no effect until the
          ControlPlane enables it.
        properties:
          spec:
            description: JSON patches to the xDS resources of Gateways.
            properties:
              patches:
                description: Applied in order. If one fails, none of them is applied.
                items:
                  properties:
                    from:
                      description: A JSON Pointer to the source of `copy` or `move`.
                      maxLength: 1024
                      nullable: true
                      type: string
                    name:
                      description: Its name, as `portico translate` shows it, such as `tcp/443`.
                      maxLength: 1024
                      minLength: 1
                      type: string
                    op:
                      description: The JSON Patch operation.
                      enum:
                      - add
                      - remove
                      - replace
                      - move
                      - copy
                      - test
                      type: string
                    path:
                      description: A JSON Pointer into the resource. With `add`, the empty one makes a new cluster.
                      maxLength: 1024
                      type: string
                    type:
                      description: The type of the resource.
                      enum:
                      - Listener
                      - RouteConfiguration
                      - Cluster
                      - ClusterLoadAssignment
                      type: string
                    value:
                      description: The value for `add`, `replace` or `test`.
                      x-kubernetes-preserve-unknown-fields: true
                  required:
                  - name
                  - op
                  - path
                  - type
                  type: object
                maxItems: 128
                minItems: 1
                type: array
              priority:
                default: 0
                description: >-
                  Policies are applied from the lowest priority to the highest, and the oldest
                  first among equals.
                format: int32
                type: integer
              targetRefs:
                description: Gateways in this namespace.
                items:
                  properties:
                    group:
                      description: Always `gateway.networking.k8s.io`.
                      pattern: ^gateway\.networking\.k8s\.io$
                      type: string
                    kind:
                      description: Always `Gateway`.
                      pattern: ^Gateway$
                      type: string
                    name:
                      description: The Gateway's name.
                      maxLength: 253
                      minLength: 1
                      type: string
                  required:
                  - group
                  - kind
                  - name
                  type: object
                maxItems: 16
                minItems: 1
                type: array
            required:
            - patches
            - targetRefs
            type: object
          status:
            description: The state of a policy.
            nullable: true
            properties:
              ancestors:
                default: []
                description: >-
                  One entry for each Gateway that the policy reaches, and for each target that
                  does not exist.
                items:
                  properties:
                    ancestorRef:
                      description: The object that the conditions are about.
                      properties:
                        group:
                          description: The object's API group.
                          type: string
                        kind:
                          description: Its kind.
                          type: string
                        name:
                          description: Its name.
                          type: string
                        namespace:
                          description: Its namespace.
                          type: string
                      required:
                      - group
                      - kind
                      - name
                      - namespace
                      type: object
                    conditions:
                      default: []
                      description: "`Accepted`, `ResolvedRefs`, and `Overridden` where another policy takes precedence."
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
                    controllerName:
                      description: The installation that wrote this entry.
                      type: string
                  required:
                  - ancestorRef
                  - controllerName
                  type: object
                maxItems: 16
                type: array
            type: object
        required:
        - spec
        title: EnvoyPatchPolicy
        type: object
    served: true
    storage: true
    subresources:
      status: {}
