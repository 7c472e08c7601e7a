"""Is this result right? docs/checking.md describes the checks, and each of them asks judge.py.

cross_check.py has meeting.py check and time MIOpen on seeded data, and verify.py checks the caller's own calls. Both
run kernels through scratch.py. The judge compares results on the GPU with on_device.py, and on the host with
comparison.py. crashes.py keeps MIOpen from ending a process twice.
"""
