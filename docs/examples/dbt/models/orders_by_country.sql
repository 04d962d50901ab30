select customers.country, count(*) as orders
from {{ source('register', 'orders') }} as orders
join {{ source('register', 'customers') }} as customers using (customer_id)
where orders.status != 'cancelled'
group by customers.country
