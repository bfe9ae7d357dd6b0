//! What the held requests of one key share on this replica, such as one reader of that key.

use std::{any::Any, collections::HashMap, ops::Deref, sync::Arc};

use parking_lot::Mutex;

#[derive(Default)]
pub struct Groups(Mutex<HashMap<String, Group>>);

struct Group {
    shared: Arc<dyn Any + Send + Sync>,
    members: usize,
}

/// One request's share in a group. The group ends with its last member.
pub struct Membership<'a, T> {
    groups: &'a Groups,
    name: &'a str,
    shared: Arc<T>,
}

impl Groups {
    /// `name` begins with a Redis key, and always goes with the same `T`. The first member runs `create`.
    pub fn join<'a, T: Any + Send + Sync>(
        &'a self,
        name: &'a str,
        create: impl FnOnce() -> T,
    ) -> Membership<'a, T> {
        let mut groups = self.0.lock();
        let group =
            groups.entry(name.to_owned()).or_insert_with(|| Group { shared: Arc::new(create()), members: 0 });
        group.members += 1;
        let shared = group.shared.clone().downcast().expect("a name always goes with the same type");
        Membership { groups: self, name, shared }
    }
}

impl<T> Deref for Membership<'_, T> {
    type Target = T;

    fn deref(&self) -> &T {
        &self.shared
    }
}

impl<T> Drop for Membership<'_, T> {
    fn drop(&mut self) {
        let mut groups = self.groups.0.lock();
        match groups.get_mut(self.name) {
            Some(group) if group.members > 1 => group.members -= 1,
            _ => _ = groups.remove(self.name),
        }
    }
}
