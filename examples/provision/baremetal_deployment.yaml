- name: Controller
  count: 3
  hostname_format: controller-%index%
  defaults:
    profile: control
    networks:
      - network: external
      - network: internal_api
        subnet: internal_api_rack1
      - network: storage
    network_config:
      template: templates/bonds_vlans/bonds_vlans.j2  # built in
      bond_interface_ovs_options: bond_mode=balance-slb
      default_route_network: [external]
  instances:
    - hostname: controller-0
      networks:
        - network: external
          fixed_ip: 203.0.113.11

- name: Compute
  count: 2
  hostname_format: compute-%index%
  defaults:
    profile: compute
    networks:
      - network: internal_api
        subnet: internal_api_rack2
      - network: storage
    network_config:
      template: templates/single_nic_vlans/single_nic_vlans.j2

# A server that is already installed, with a template of its own.
- name: Archive
  defaults:
    managed: false
    networks:
      - network: storage
    network_config:
      template: archive.j2
  instances:
    - hostname: archive
      networks:
        - network: ctlplane
          fixed_ip: 192.168.24.50
      network_config:
        net_config_data_lookup:
          archive: {nic1: eno1, nic2: "52:54:00:12:34:56"}
