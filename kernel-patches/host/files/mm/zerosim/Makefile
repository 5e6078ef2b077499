# SPDX-License-Identifier: GPL-2.0

obj-$(CONFIG_ZEROSIM) += zerosim.o
zerosim-y += codec.o
zerosim-y += ztier.o record.o
zerosim-y += dev.o fault.o frame.o huge.o image.o pgtable.o reclaim.o store.o

obj-$(CONFIG_ZEROSIM_KUNIT_TEST) += zerosim_kunit.o
