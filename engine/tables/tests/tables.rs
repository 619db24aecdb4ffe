//! Tests that must pass with every storage.

use ecsel_tables::table;

table! {
    /// Test rows with padding between their components.
    pub Items[Item] { tag: u8, weight: u64 }
}

fn create_items(count: u64) -> Items {
    let mut items = Items::default();
    for weight in 0..count {
        items.push(ItemRow { tag: weight as u8, weight });
    }
    items
}

#[test]
fn rows_survive_growth_and_copying() {
    let mut items = create_items(1000);
    items.set_weight(Item::new(7), 70);
    let copy = items.clone();
    items.clear();
    assert!(items.is_empty());
    assert_eq!(copy.ids().map(|item| copy.weight(item)).sum::<u64>(), 999 * 500 + 63);
    assert_eq!(copy.tag(Item::new(999)), 999u64 as u8);
}

#[test]
#[should_panic]
fn truncated_row_access_panics() {
    let mut items = create_items(3);
    items.truncate(2);
    items.tag(Item::new(2));
}

#[test]
#[cfg(debug_assertions)]
#[should_panic(expected = "stale handle")]
fn stale_handle_access_panics() {
    let mut items = Items::default();
    let stale = items.push(ItemRow { tag: 0, weight: 0 });
    items.clear();
    items.push(ItemRow { tag: 1, weight: 1 });
    items.tag(stale);
}
