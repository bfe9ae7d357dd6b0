//! The Kubernetes actions. Each reaches objects through [`Cluster`], which keeps a tenant in its namespaces.

mod annotate;
mod api;
mod cluster;
mod connection;
mod evict;
mod label;
mod metadata;
mod patch_networkpolicy;
mod policy_patch;
mod revoke_sa_token;

pub use self::{
    annotate::Annotate, cluster::Cluster, evict::Evict, label::Label,
    patch_networkpolicy::PatchNetworkPolicy, revoke_sa_token::RevokeSaToken,
};
