//! Named things with `after` edges: a loop's checks, and a group's members.

use crate::error::{Error, Result};

/// The indexes of `items`, each after those that it names, and otherwise in their own order.
pub fn sort(what: &str, items: &[(&str, &[String])]) -> Result<Vec<usize>> {
    let mut edges = Vec::new();
    for (at, (name, after)) in items.iter().enumerate() {
        if items[..at].iter().any(|(other, _)| other == name) {
            return Err(
                Error::refused(format!("two {what}s are named {name:?}")).hint("rename one")
            );
        }
        let find = |wanted: &String| {
            items.iter().position(|(other, _)| other == wanted).ok_or_else(|| {
                Error::refused(format!("the {what} {name:?} comes after {wanted:?}, which is none"))
                    .hint("correct its `after`")
            })
        };
        edges.push(after.iter().map(find).collect::<Result<Vec<_>>>()?);
    }
    let mut sorted = Vec::new();
    let unmet =
        |sorted: &[usize], at: usize| edges[at].iter().copied().find(|e| !sorted.contains(e));
    while let Some(first) = (0..items.len()).find(|at| !sorted.contains(at)) {
        // Follow its dependencies until one is ready, or until they lead back onto the path, which
        // is a cycle.
        let mut way = vec![first];
        while let Some(next) = unmet(&sorted, way[way.len() - 1]) {
            if let Some(start) = way.iter().position(|&at| at == next) {
                let names: Vec<_> =
                    way[start..].iter().chain([&next]).map(|&at| items[at].0).collect();
                return Err(Error::refused(format!(
                    "the {what}s form a cycle: {}",
                    names.join(" → ")
                ))
                .hint("remove one of those from an `after`"));
            }
            way.push(next);
        }
        sorted.extend(way.pop());
    }
    Ok(sorted)
}

#[cfg(test)]
mod tests {
    use proptest::prelude::*;

    use super::*;

    fn sorted(edges: &[Vec<usize>]) -> Result<Vec<usize>> {
        let names: Vec<_> = (0..edges.len()).map(|at| at.to_string()).collect();
        let after: Vec<Vec<_>> =
            edges.iter().map(|e| e.iter().map(usize::to_string).collect()).collect();
        sort(
            "node",
            &names.iter().zip(&after).map(|(n, a)| (n.as_str(), &a[..])).collect::<Vec<_>>(),
        )
    }

    #[test]
    fn a_cycle_is_named_without_what_only_leads_to_it() {
        let error = sorted(&[vec![1], vec![2], vec![1]]).unwrap_err();
        assert_eq!(error.to_string(), "the nodes form a cycle: 1 → 2 → 1");
    }

    proptest! {
        #[test]
        fn any_graph_is_ordered_or_has_the_cycle_that_is_named(
            mut edges in prop::collection::vec(prop::collection::vec(0..8_usize, 0..4), 8),
            ranks in prop::option::of(any::<[u8; 8]>()),
        ) {
            // With so many edges, only a graph that follows some ranking is free of cycles.
            if let Some(ranks) = ranks {
                (0..8).for_each(|node| edges[node].retain(|&e| ranks[e] < ranks[node]));
            }
            match sorted(&edges) {
                Ok(order) => {
                    let place = |node| order.iter().position(|&at| at == node).unwrap();
                    prop_assert!((0..8).all(|node| edges[node].iter().all(|&e| place(e) < place(node))));
                }
                Err(error) => {
                    let error = error.to_string();
                    let names = error.split_once(": ").unwrap().1.split(" → ");
                    let cycle: Vec<usize> = names.map(|name| name.parse().unwrap()).collect();
                    prop_assert_eq!(cycle.first(), cycle.last());
                    prop_assert!(cycle.windows(2).all(|step| edges[step[0]].contains(&step[1])));
                }
            }
        }
    }
}
