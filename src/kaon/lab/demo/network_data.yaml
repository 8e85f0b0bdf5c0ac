- name: ctlplane
  subnets:
    demo-ctlplane:
      ip_subnet: 192.168.24.0/24
      gateway_ip: 192.168.24.1

- name: DemoStorage
  name_lower: demo_storage
  subnets:
    demo-storage:
      vlan: 30
      ip_subnet: 172.18.0.0/24
