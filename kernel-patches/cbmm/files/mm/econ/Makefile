# SPDX-License-Identifier: GPL-2.0
obj-y := profile.o space.o histogram.o knob.o pftrace.o estimator.o asynczero.o huge_addr.o
obj-$(CONFIG_MM_ECON_KUNIT_TEST) += econ_kunit.o
