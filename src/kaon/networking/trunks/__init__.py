"""Trunks: further networks on one NIC, told apart by VLAN tags."""
