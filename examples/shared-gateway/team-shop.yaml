# One team. The administrator makes the namespace, and the team applies the rest with `edit` rights in it.
apiVersion: v1
kind: Namespace
metadata:
  name: shop
  labels:
    shared-gateway: "true"
---
apiVersion: gateway.networking.k8s.io/v1
kind: HTTPRoute
metadata:
  name: site
  namespace: shop
  annotations:
    # The rule `admin` answers 500 whenever no SecurityPolicy protects it.
    portico.dev/require-security-policy: admin
spec:
  parentRefs:
    - name: shared
      namespace: gateways
  hostnames:
    - shop.apps.example.com
  rules:
    - name: public
      backendRefs:
        - name: site
          port: 8080
    - name: admin
      matches:
        - path:
            value: /admin
      backendRefs:
        - name: site
          port: 8080
---
apiVersion: portico.dev/v1
kind: SecurityPolicy
metadata:
  name: office
  namespace: shop
spec:
  targetRefs:
    - kind: HTTPRoute
      name: site
      sectionName: admin
  ipFilter:
    allow: [192.0.2.0/24]
---
# A server that answers with the request that it received.
apiVersion: v1
kind: Service
metadata:
  name: site
  namespace: shop
spec:
  selector:
    app: site
  ports:
    - name: http
      port: 8080
      targetPort: 3000
---
apiVersion: apps/v1
kind: Deployment
metadata:
  name: site
  namespace: shop
spec:
  selector:
    matchLabels:
      app: site
  template:
    metadata:
      labels:
        app: site
    spec:
      containers:
        - name: echo
          image: registry.k8s.io/gateway-api/echo-basic:v1.5.1
          env:
            - name: POD_NAME
              valueFrom:
                fieldRef:
                  fieldPath: metadata.name
            - name: NAMESPACE
              valueFrom:
                fieldRef:
                  fieldPath: metadata.namespace
          readinessProbe:
            httpGet:
              path: /health
              port: 3000
          securityContext:
            allowPrivilegeEscalation: false
            capabilities:
              drop: [ALL]
            runAsNonRoot: true
            seccompProfile:
              type: RuntimeDefault
