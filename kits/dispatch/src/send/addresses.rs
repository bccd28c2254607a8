//! Which addresses are on the public internet. The ranges are from IANA's special-purpose registries.

use std::net::{IpAddr, Ipv4Addr, Ipv6Addr};

use ipnet::{Ipv4Net, Ipv6Net};

const fn v4(a: u8, b: u8, c: u8, d: u8, bits: u8) -> Ipv4Net {
    Ipv4Net::new_assert(Ipv4Addr::new(a, b, c, d), bits)
}

const fn v6(a: u16, b: u16, bits: u8) -> Ipv6Net {
    Ipv6Net::new_assert(Ipv6Addr::new(a, b, 0, 0, 0, 0, 0, 0), bits)
}

const NOT_PUBLIC_V4: [Ipv4Net; 16] = [
    v4(0, 0, 0, 0, 8),        // This network
    v4(10, 0, 0, 0, 8),       // Private
    v4(100, 64, 0, 0, 10),    // Carrier-grade NAT
    v4(127, 0, 0, 0, 8),      // Loopback
    v4(168, 63, 129, 16, 32), // Azure's host, which every machine there can reach
    v4(169, 254, 0, 0, 16),   // Link-local
    v4(172, 16, 0, 0, 12),    // Private
    v4(192, 0, 0, 0, 24),     // Protocol assignments
    v4(192, 0, 2, 0, 24),     // Documentation
    v4(192, 88, 99, 0, 24),   // 6to4 relays
    v4(192, 168, 0, 0, 16),   // Private
    v4(198, 18, 0, 0, 15),    // Benchmarking
    v4(198, 51, 100, 0, 24),  // Documentation
    v4(203, 0, 113, 0, 24),   // Documentation
    v4(224, 0, 0, 0, 4),      // Multicast
    v4(240, 0, 0, 0, 4),      // Reserved, and broadcast
];

/// All else is loopback, private, link-local, multicast or unassigned.
const GLOBAL_V6: Ipv6Net = v6(0x2000, 0, 3);

const NOT_PUBLIC_V6: [Ipv6Net; 4] = [
    v6(0x2001, 0, 23),     // Protocol assignments, with Teredo
    v6(0x2001, 0xdb8, 32), // Documentation
    v6(0x2002, 0, 16),     // 6to4
    v6(0x3fff, 0, 20),     // Documentation
];

/// How a host with no IPv4 reaches IPv4 receivers.
const NAT64: Ipv6Net = v6(0x64, 0xff9b, 96);

pub(super) fn is_public(address: IpAddr) -> bool {
    let address = match address.to_canonical() {
        IpAddr::V4(address) => {
            return !NOT_PUBLIC_V4.iter().any(|network| network.contains(&address));
        }
        IpAddr::V6(address) => address,
    };
    let embedded = IpAddr::V4(Ipv4Addr::from_bits(address.to_bits() as u32));
    let is_global = GLOBAL_V6.contains(&address)
        && !NOT_PUBLIC_V6.iter().any(|network| network.contains(&address));
    match address.segments() {
        _ if NAT64.contains(&address) => is_public(embedded),
        // An ISATAP tunnel leads to the IPv4 address at its end.
        [.., 0 | 0x200, 0x5efe, _, _] => is_global && is_public(embedded),
        _ => is_global,
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    fn judged(addresses: &str) -> Vec<(&str, bool)> {
        addresses
            .split_whitespace()
            .map(|address| (address, is_public(address.parse().unwrap())))
            .collect()
    }

    #[test]
    fn each_range_is_refused_to_its_edges() {
        let refused = "0.0.0.0 0.255.255.255 10.0.0.0 10.255.255.255 100.64.0.0 100.127.255.255 127.0.0.1 127.255.255.255
            168.63.129.16 169.254.0.0 169.254.255.255 172.16.0.0 172.31.255.255 192.0.0.255 192.0.2.255 192.88.99.255
            192.168.255.255 198.18.0.0 198.19.255.255 198.51.100.255 203.0.113.255 224.0.0.0 239.255.255.255 255.255.255.255
            :: ::1 fc00:: fdff::1 fe80::1 fec0::1 ff02::1 100::1 5f00::1 4000:: 1fff:: 2001:1ff:: 2001:db8::1 3fff:fff::";
        for (address, is_public) in judged(refused) {
            assert!(!is_public, "{address}");
        }
        let public = "1.0.0.0 9.255.255.255 11.0.0.0 100.63.255.255 100.128.0.0 126.255.255.255 128.0.0.0 169.253.255.255
            172.15.255.255 172.32.0.0 192.0.1.0 192.169.0.0 198.17.255.255 198.20.0.0 223.255.255.255
            2001:200:: 2003:: 2a00::1 ::ffff:11.0.0.1 64:ff9b::11.0.0.1 2a00::5efe:11.0.0.1";
        for (address, is_public) in judged(public) {
            assert!(is_public, "{address}");
        }
    }

    #[test]
    fn a_private_address_is_refused_inside_any_ipv6_one() {
        let embedded = "::ffff:10.0.0.1 ::10.0.0.1 ::ffff:0:10.0.0.1 64:ff9b::10.0.0.1 64:ff9b:1::10.0.0.1 2002:a00:1::
            2001:0:b00:1::f5ff:fffe 2a00::5efe:10.0.0.1 2a00::200:5efe:10.0.0.1 fe80::5efe:11.0.0.1";
        for (address, is_public) in judged(embedded) {
            assert!(!is_public, "{address}");
        }
    }
}
