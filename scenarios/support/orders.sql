CREATE TABLE orders (id INTEGER PRIMARY KEY, customer TEXT, item TEXT, total REAL, status TEXT, tracking TEXT);

INSERT INTO orders VALUES
    (1001, 'customer-1', 'Copper kettle', 64.00, 'delivered 5 days ago',  'PIGEON-2210'),
    (1002, 'customer-2', 'Box kite',      38.50, 'delivered 90 days ago', 'PIGEON-1187'),
    (1003, 'customer-1', 'Tea cosy',      12.00, 'in transit',            'PIGEON-4471'),
    (1004, 'customer-3', 'Samovar',      180.00, 'delivered 2 days ago',  'PIGEON-3902'),
    (1005, 'customer-2', 'Kite string',    6.00, 'being packed',          NULL);
