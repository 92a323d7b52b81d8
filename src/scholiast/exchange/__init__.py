"""Interoperability with other agents: auditing and importing them, and installing and publishing skills."""
