# Two racks. The fabric routes between the racks' subnets of a network.
- name: ctlplane
  dns_domain: ctlplane.example.org.
  subnets:
    ctlplane-subnet:
      ip_subnet: 192.168.24.0/24
      gateway_ip: 192.168.24.1
      dns_nameservers: [192.168.24.1]
      allocation_pools:
        - {start: 192.168.24.100, end: 192.168.24.199}

- name: External
  vip: true
  subnets:
    external_subnet:
      vlan: 10
      ip_subnet: 203.0.113.0/24
      gateway_ip: 203.0.113.1
      allocation_pools:
        - {start: 203.0.113.20, end: 203.0.113.29}

- name: InternalApi
  name_lower: internal_api
  vip: true
  subnets:
    internal_api_rack1:
      vlan: 21
      ip_subnet: 172.17.1.0/24
      gateway_ip: 172.17.1.1
    internal_api_rack2:
      vlan: 22
      ip_subnet: 172.17.2.0/24
      gateway_ip: 172.17.2.1

- name: Storage
  subnets:
    storage_subnet:
      vlan: 30
      ipv6_subnet: 2001:db8:30::/64
