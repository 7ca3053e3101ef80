-- Returns whether scripts can see subscriptions. KEYS[1] only routes the script.
return not redis.pcall('PUBSUB', 'NUMSUB', KEYS[1]).err and not redis.pcall('PUBSUB', 'CHANNELS', KEYS[1]).err
