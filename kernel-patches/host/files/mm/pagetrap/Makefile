# SPDX-License-Identifier: GPL-2.0

obj-y += entry.o fault.o settings.o space.o
obj-$(CONFIG_DIME) += dime.o dime_lru.o dime_policy.o dime_proc.o
obj-$(CONFIG_DIRECT_SEGMENT) += segment.o
obj-$(CONFIG_BADGER_TRAP) += badger.o
