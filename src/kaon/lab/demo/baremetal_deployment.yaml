# Servers that are installed already, so that no Ironic is needed.
- name: Storage
  count: 2
  defaults:
    managed: false
    networks:
      - network: demo_storage
  instances:
    - hostname: demo-node-0
      networks:
        - {network: ctlplane, fixed_ip: 192.168.24.10}
    - hostname: demo-node-1
      networks:
        - {network: ctlplane, fixed_ip: 192.168.24.11}
