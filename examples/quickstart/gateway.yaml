# The HTTPS listener needs a certificate for *.apps.example.com:
#   kubectl create secret tls apps-tls --cert tls.crt --key tls.key
apiVersion: gateway.networking.k8s.io/v1
kind: Gateway
metadata:
  name: apps
spec:
  gatewayClassName: portico
  listeners:
    - name: http
      hostname: "*.apps.example.com"
      protocol: HTTP
      port: 80
    - name: https
      hostname: "*.apps.example.com"
      protocol: HTTPS
      port: 443
      tls:
        certificateRefs:
          - name: apps-tls
