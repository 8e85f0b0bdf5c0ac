"""Simulated hosts: network namespaces with a real Open vSwitch and ovn-controller each."""
