# SPDX-License-Identifier: GPL-2.0

obj-y += codec.o
obj-y += ztier.o record.o
obj-y += dev.o fault.o frame.o huge.o image.o reclaim.o store.o
obj-$(CONFIG_ZEROSIM_KUNIT_TEST) += zerosim_kunit.o
