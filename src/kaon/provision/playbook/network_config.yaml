# Applies each node's os-net-config file, then has the node ping its gateways.
# `kaon provision nodes --network-config` sets kaon_folder, kaon_nodes and kaon_timeout.
- name: Configure the nodes' networks
  hosts: allovercloud
  strategy: free
  gather_facts: false
  become: true
  vars:
    ansible_pipelining: true
    node: "{{ kaon_nodes[inventory_hostname] }}"
    # TripleO's own, so that a node which it configured is not configured anew.
    marker: /var/lib/tripleo-config/os-net-config.returncode
  tasks:
    - name: Look for an earlier run
      ansible.builtin.command:
        argv: [grep, -qsx, "0", "{{ marker }}"]
      register: earlier
      changed_when: false
      failed_when: earlier.rc not in [0, 1, 2]

    - name: Apply the configuration
      when: >-
        'UPDATE' in network_deployment_actions
        or ('CREATE' in network_deployment_actions and earlier.rc != 0)
      block:
        - name: Copy the configuration
          ansible.builtin.copy:
            src: "{{ kaon_folder }}/{{ inventory_hostname }}/config.yaml"
            dest: /etc/os-net-config/
            mode: "0644"

        - name: Map the NICs
          when: node.lookup | length > 0
          ansible.builtin.script:
            cmd: map_nics.py {{ node.lookup | b64encode }}
            executable: python3

        # In the background, since it may take down the connection that started it.
        - name: Run os-net-config
          ansible.builtin.shell: |
            rm -f {{ marker }} && mkdir -p {{ marker | dirname }} &&
            os-net-config --exit-on-validation-errors {{ provider }} && echo 0 > {{ marker }}
          vars:
            provider: "{{ '--provider nmstate' if nmstate | default(false) else '' }}"
          async: "{{ kaon_timeout }}"
          poll: 1
          register: applied

    - name: Ping the gateways
      when: node.gateways | length > 0
      ansible.builtin.command:
        argv: [sh, -c, "{{ script }}", sh, "{{ node.gateways | join(' ') }}"]
      vars:
        script: |
          # A bond or a switch port may need half a minute to start forwarding.
          deadline=$(($(date +%s) + {{ [kaon_timeout, 30] | min }}))
          for gateway in $1; do
            until ping -c 1 -W 1 "$gateway" > /dev/null 2>&1; do
              [ "$(date +%s)" -lt $deadline ] || { silent="$silent $gateway"; break; }
              sleep 1
            done
          done
          [ -z "$silent" ] || { echo "no answer from$silent" >&2; exit 1; }
      changed_when: false

    - name: Report
      ansible.builtin.set_fact:
        kaon_outcome:
          - "{{ 'unchanged' if applied is skipped else 'applied' }}"
          - "{{ 'answers from ' ~ node.gateways | join(', ') if node.gateways else 'no gateway to ping' }}"
