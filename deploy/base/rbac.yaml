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
    resources: [restorations, pauses, maintenances]
    verbs: [get, list, watch, create, patch, delete]
  - apiGroups: [forelight.dev]
    resources: [opticalservices]
    verbs: [get, list, watch, create, patch, delete]
  - apiGroups: [forelight.dev]
    resources: [ledgerpages]
    verbs: [get, list, create, patch, delete]
  - apiGroups: [forelight.dev]
    resources: [restorations/status, opticalservices/status, maintenances/status]
    verbs: [update, patch]
  # Each replica has a Lease of its own, and a rule cannot match names by their beginning.
  - apiGroups: [coordination.k8s.io]
    resources: [leases]
    verbs: [list, watch, create, patch, delete]
  - apiGroups: [coordination.k8s.io]
    resources: [leases]
    resourceNames: [forelight-leader]
    verbs: [get, update]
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
---
# For people who use kubectl, or the commands with their own kubeconfig. It is bound to nobody.
apiVersion: rbac.authorization.k8s.io/v1
kind: Role
metadata:
  name: forelight-operator
rules:
  - apiGroups: [forelight.dev]
    resources: [restorations, pauses, maintenances]
    verbs: [get, list, watch, create, patch, delete]
  - apiGroups: [forelight.dev]
    resources: [opticalservices, ledgerpages]
    verbs: [get, list, watch]
  - apiGroups: [coordination.k8s.io]
    resources: [leases]
    resourceNames: [forelight-leader]
    verbs: [get]
  - apiGroups: [""]
    resources: [events]
    verbs: [get, list, watch]
