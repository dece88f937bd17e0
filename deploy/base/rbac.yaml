# All rights end at the namespace. Keep nothing in it but Forelight.
apiVersion: v1
kind: ServiceAccount
metadata:
  name: forelight
---
apiVersion: rbac.authorization.k8s.io/v1
kind: Role
metadata:
  name: forelight
rules:
  - apiGroups: [forelight.dev]
    resources: [restorations]
    verbs: [get, list, watch, create, patch, delete]
  - apiGroups: [forelight.dev]
    resources: [restorations/status]
    verbs: [patch]
  - apiGroups: [coordination.k8s.io]
    resources: [leases]
    verbs: [get, list, watch, create, update, patch]
  - apiGroups: [""]
    resources: [events]
    verbs: [create]
---
# Only the Terraform driver needs this. Its backend keeps each state in a Secret, and locks it with a Lease.
apiVersion: rbac.authorization.k8s.io/v1
kind: Role
metadata:
  name: forelight-terraform-state
rules:
  - apiGroups: [""]
    resources: [secrets]
    verbs: [get, list, create, update, delete]
  - apiGroups: [coordination.k8s.io]
    resources: [leases]
    verbs: [get, create, update, delete]
---
apiVersion: rbac.authorization.k8s.io/v1
kind: RoleBinding
metadata:
  name: forelight
roleRef: {apiGroup: rbac.authorization.k8s.io, kind: Role, name: forelight}
subjects:
  - {kind: ServiceAccount, name: forelight}
---
apiVersion: rbac.authorization.k8s.io/v1
kind: RoleBinding
metadata:
  name: forelight-terraform-state
roleRef: {apiGroup: rbac.authorization.k8s.io, kind: Role, name: forelight-terraform-state}
subjects:
  - {kind: ServiceAccount, name: forelight}
