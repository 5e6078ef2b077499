//! Where QEMU's q35 machine puts a guest's memory, and so how wide its addresses must be.

use formats::node::Node;
use formats::size::{GIB, MIB, TIB};

use crate::host::probe::Vendor;

/// A smaller guest lies wholly below 4 GiB; a larger one has `LOW_RAM` there.
const SPLIT_FROM: u64 = 2816 * MIB;
const LOW_RAM: u64 = 2 * GIB;
const PCI_WINDOW: u64 = 32 * GIB;
/// AMD reserves the addresses from here to 1 TiB for HyperTransport.
const AMD_HOLE: u64 = 1012 * GIB;
/// A KVM slot holds one page less than this.
const SLOT_LIMIT: u64 = 8 * TIB;
const SPLIT_BACKEND: u64 = 4 * TIB;

/// The physical address bits that the guest's RAM and the PCI window above it need.
pub fn address_bits(ram: u64, vendor: Vendor) -> u32 {
    let high_ram = if ram < SPLIT_FROM { 0 } else { ram - LOW_RAM };
    let last_address =
        |high_start: u64| (high_start + high_ram).next_multiple_of(GIB) + PCI_WINDOW - 1;
    let last = match last_address(4 * GIB) {
        last if vendor == Vendor::Amd && last >= AMD_HOLE => last_address(TIB),
        last => last,
    };
    last.ilog2() + 1
}

/// The sizes of the memory backends, each of which fits a KVM slot.
pub fn backends(ram: u64, nodes: &[Node]) -> Vec<u64> {
    if !nodes.is_empty() {
        let with_memory = nodes.iter().filter(|node| node.has_memory());
        return with_memory.map(|node| node.size.bytes()).collect();
    }
    if ram < SLOT_LIMIT {
        return vec![ram];
    }
    let starts = (0..ram.div_ceil(SPLIT_BACKEND)).map(|index| index * SPLIT_BACKEND);
    starts.map(|start| SPLIT_BACKEND.min(ram - start)).collect()
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn the_pci_window_counts_against_the_width() {
        for (bits, largest_gib) in [(36, 30), (39, 478), (40, 990), (46, 65502)] {
            assert_eq!(address_bits(largest_gib * GIB, Vendor::Intel), bits);
            assert_eq!(
                address_bits(largest_gib * GIB + 2 * MIB, Vendor::Intel),
                bits + 1
            );
        }
        assert_eq!(address_bits(GIB, Vendor::Intel), 36);
    }

    #[test]
    fn memory_that_would_reach_amds_hole_moves_above_it() {
        assert_eq!(address_bits(978 * GIB, Vendor::Amd), 40);
        assert_eq!(address_bits(979 * GIB, Vendor::Amd), 41);
        assert_eq!(address_bits(TIB, Vendor::Amd), 42);
        assert_eq!(address_bits(TIB, Vendor::Intel), 41);
    }

    #[test]
    fn no_backend_overflows_a_slot() {
        assert_eq!(backends(8 * TIB - 2 * MIB, &[]), [8 * TIB - 2 * MIB]);
        assert_eq!(backends(8 * TIB, &[]), [4 * TIB, 4 * TIB]);
        assert_eq!(backends(9 * TIB, &[]), [4 * TIB, 4 * TIB, TIB]);
    }
}
