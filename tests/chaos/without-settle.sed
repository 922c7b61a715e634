# The settle pass reads each record and reports progress, but deletes no key.
/^static void settle(/,/^}/{/parcels_send(delivery);/d}
