# What Weir's Kubernetes actions need. Delete the rules of any action that you do not configure.
#
# This file grants nothing by itself. Bind the role in each namespace under `kubernetes.namespaces`:
#
#   kubectl create rolebinding weir -n prod --clusterrole weir-actions --serviceaccount weir:weir
apiVersion: v1
kind: Namespace
metadata:
  name: weir
---
apiVersion: v1
kind: ServiceAccount
metadata:
  name: weir
  namespace: weir
---
apiVersion: rbac.authorization.k8s.io/v1
kind: ClusterRole
metadata:
  name: weir-actions
rules:
  # label and annotate use `patch`. patch-networkpolicy uses `get`, to check the uid of the object that broke
  # the rule. Add any other kind that your rules report.
  - apiGroups: [""]
    resources: [pods, services, configmaps, replicationcontrollers]
    verbs: [get, patch]
  - apiGroups: [apps]
    resources: [deployments, statefulsets, daemonsets, replicasets]
    verbs: [get, patch]
  - apiGroups: [batch]
    resources: [jobs, cronjobs]
    verbs: [get, patch]
  # evict and revoke-sa-token read the Pod first.
  - apiGroups: [""]
    resources: [pods]
    verbs: [get]
  # evict
  - apiGroups: [""]
    resources: [pods/eviction]
    verbs: [create]
  # patch-networkpolicy
  - apiGroups: [networking.k8s.io]
    resources: [networkpolicies]
    verbs: [get, patch]
  # revoke-sa-token. Weir asks only for metadata, but `list` would let it read every Secret in the namespace.
  - apiGroups: [""]
    resources: [secrets]
    verbs: [list, delete]
---
# Cluster-scoped targets, for a tenant with the namespace "*":
#
#   kubectl create clusterrolebinding weir --clusterrole weir-cluster-labels --serviceaccount weir:weir
apiVersion: rbac.authorization.k8s.io/v1
kind: ClusterRole
metadata:
  name: weir-cluster-labels
rules:
  - apiGroups: [""]
    resources: [nodes, namespaces]
    verbs: [get, patch]
