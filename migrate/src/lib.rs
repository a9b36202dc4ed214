//! Ingresses, OpenShift Routes and Istio objects as Gateway API objects and Portico policies.
