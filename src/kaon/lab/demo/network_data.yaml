# The same ctlplane as in examples/provision, so that either can follow the other.
- name: ctlplane
  dns_domain: ctlplane.example.org.
  subnets:
    ctlplane-subnet:
      ip_subnet: 192.168.24.0/24
      gateway_ip: 192.168.24.1
      dns_nameservers: [192.168.24.1]
      allocation_pools:
        - {start: 192.168.24.100, end: 192.168.24.199}

- name: DemoStorage
  name_lower: demo_storage
  subnets:
    demo-storage:
      vlan: 30
      ip_subnet: 172.18.0.0/24
