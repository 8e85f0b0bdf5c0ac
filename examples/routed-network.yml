# A project network behind a router, with one port. As an admin:
#   OS_CLOUD=kaon OS_CLIENT_CONFIG_FILE=STATE_DIR/clouds.yaml ansible-playbook routed-network.yml
- name: Build a routed network
  hosts: localhost
  gather_facts: false
  tasks:
    - name: External network
      openstack.cloud.network:
        name: public
        external: true
        provider_network_type: flat
        provider_physical_network: public

    - name: External subnet
      openstack.cloud.subnet:
        name: public
        network: public
        cidr: 172.24.4.0/24
        is_dhcp_enabled: false
        allocation_pool_start: 172.24.4.10
        allocation_pool_end: 172.24.4.200

    - name: Project network
      openstack.cloud.network:
        name: web

    - name: IPv4 subnet
      openstack.cloud.subnet:
        name: web-v4
        network: web
        cidr: 10.0.0.0/24
        dns_nameservers: [192.0.2.53]

    - name: IPv6 subnet
      openstack.cloud.subnet:
        name: web-v6
        network: web
        cidr: fd00:1::/64
        ip_version: 6
        ipv6_ra_mode: slaac
        ipv6_address_mode: slaac

    - name: Router
      openstack.cloud.router:
        name: edge
        external_gateway_info:
          network: public
          enable_snat: true
          external_fixed_ips:
            - subnet_id: public
              ip_address: 172.24.4.10
        interfaces: [web-v4, web-v6]

    - name: Security group
      openstack.cloud.security_group:
        name: web

    - name: HTTPS from anywhere
      openstack.cloud.security_group_rule:
        security_group: web
        protocol: tcp
        port_range_min: 443
        port_range_max: 443
        remote_ip_prefix: 0.0.0.0/0

    - name: Port
      openstack.cloud.port:
        name: web1
        network: web
        security_groups: [web]
